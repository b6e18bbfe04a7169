#include <spool/io/detail/json_file.h>
#include <spool/models/detail/json_value.h>

namespace spool::detail {

JsonValue::JsonValue(std::string_view op, const std::filesystem::path& file) {
  InputFile input(op, file);
  file_ = std::make_shared<const File>(File{op, file, read_json_object(input)});
  value_ = &file_->all;
}

JsonValue JsonValue::operator[](const std::string& key) const {
  static const nlohmann::json none;
  if (*this && !value_->is_object()) refuse(fmt::format("is {}, but must be an object", shown()));
  const auto found = value_->find(key);
  if (found != value_->end()) file_->looked_up.insert(&*found);
  return {*this, found == value_->end() ? none : *found, place_.empty() ? key : place_ + "." + key};
}

std::vector<JsonValue> JsonValue::list() const {
  if (*this && !value_->is_array()) refuse(fmt::format("is {}, but must be a list", shown()));
  std::vector<JsonValue> items;
  for (const nlohmann::json& item : *value_)
    items.push_back({*this, item, fmt::format("{}[{}]", place_, items.size())});
  return items;
}

std::vector<std::string> JsonValue::keys() const {
  if (*this && !value_->is_object()) refuse(fmt::format("is {}, but must be an object", shown()));
  std::vector<std::string> all;
  for (const auto& item : value_->items()) all.push_back(item.key());
  return all;
}

template <class T>
T JsonValue::read(bool fits, const std::optional<T>& usual, std::string_view kind) const {
  if (!*this && usual) return *usual;
  if (!fits) refuse(fmt::format("is {}, but must be {}", shown(), kind));
  return value_->get<T>();
}

std::string JsonValue::text(const std::optional<std::string>& usual) const {
  return read(value_->is_string(), usual, "text");
}

bool JsonValue::flag(std::optional<bool> usual) const {
  return read(value_->is_boolean(), usual, "true or false");
}

double JsonValue::number(std::optional<double> usual) const {
  return read(value_->is_number(), usual, "a number");
}

int64_t JsonValue::integer(std::optional<int64_t> usual, int64_t least) const {
  const bool fits = value_->is_number_integer() && value_->get<double>() >= least &&
                    value_->get<double>() <= INT32_MAX;
  return read(fits, usual, fits ? "" : fmt::format("a whole number from {} up to 2^31", least));
}

void JsonValue::expect(const nlohmann::json& built) const {
  if (*this && *value_ != built) refuse_as_not_built();
}

void JsonValue::refuse_unread(std::string_view harmless) const {
  const std::string listed = fmt::format(" {} ", harmless);
  for (const std::string& key : keys()) {
    const nlohmann::json& value = value_->at(key);
    if (value.is_null() || file_->looked_up.contains(&value) || key.starts_with('_') ||
        key.find('.') != std::string::npos || listed.find(" " + key + " ") != std::string::npos)
      continue;
    (*this)[key].refuse("is a setting that spool does not know. If it changes nothing, remove it");
  }
}

std::string JsonValue::shown() const {
  constexpr size_t longest = 80;
  const std::string all = *this ? value_->dump(-1, ' ', true) : "missing";
  return all.size() > longest ? all.substr(0, longest) + "..." : all;
}

void JsonValue::refuse(std::string_view cause) const {
  throw FileError("{}: {:?}: {:?} {}", file_->op, file_->path, place_, cause);
}

void JsonValue::refuse_as_not_built() const {
  refuse(fmt::format("is {}, which spool does not support", shown()));
}

}  // namespace spool::detail
