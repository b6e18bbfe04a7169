#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/json_file.h>
#include <spool/models/detail/json.h>

namespace spool::detail {

JsonValue JsonFile::holding(std::string_view op, const std::filesystem::path& path,
                            nlohmann::json all) {
  const auto file = std::make_shared<const JsonFile>(JsonFile{op, path, std::move(all)});
  return {file, &file->all, ""};
}

JsonValue JsonFile::if_there(std::string_view op, const std::filesystem::path& path) {
  return exists(path) ? JsonValue(op, path) : holding(op, path, nlohmann::json::object());
}

void make_folder(std::string_view op, const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error)
    throw FileError("{}: cannot make the folder {:?}: {}", op, folder.string(), error.message());
}

void write_file(std::string_view op, const std::filesystem::path& path, std::string_view text) {
  make_folder(op, path.parent_path());
  AtomicFile file(op, path);
  file.write(text);
  file.commit();
}

}  // namespace spool::detail

namespace spool::models {
namespace {

using detail::json_of;

JsonValue read_object(std::string_view op, const std::filesystem::path& file) {
  detail::InputFile input(op, file);
  return detail::JsonFile::holding(op, file, read_json_object(input));
}

std::string shown(const JsonValue& value) {
  constexpr size_t longest = 80;
  const std::string all = value ? json_of(value).dump(-1, ' ', true) : "missing";
  return all.size() > longest ? all.substr(0, longest) + "..." : all;
}

template <class T>
T read_as(const JsonValue& value, bool fits, const std::optional<T>& usual, std::string_view kind) {
  if (!value && usual) return *usual;
  if (!fits) value.refuse(fmt::format("is {}, but must be {}", shown(value), kind));
  return json_of(value).get<T>();
}

void expect_json(const JsonValue& value, const nlohmann::json& built) {
  if (value && json_of(value) != built) value.refuse_as_not_built();
}

}  // namespace

JsonValue::JsonValue(std::string_view op, const std::filesystem::path& file)
    : JsonValue(read_object(op, file)) {}

JsonValue::operator bool() const { return !json_of(*this).is_null(); }

JsonValue JsonValue::operator[](const std::string& key) const {
  static const nlohmann::json none;
  if (*this && !json_of(*this).is_object())
    refuse(fmt::format("is {}, but must be an object", shown(*this)));
  const auto found = json_of(*this).find(key);
  if (found != json_of(*this).end()) file_->looked_up.insert(&*found);
  return {file_, found == json_of(*this).end() ? &none : &*found,
          place_.empty() ? key : place_ + "." + key};
}

std::vector<JsonValue> JsonValue::list() const {
  if (*this && !json_of(*this).is_array())
    refuse(fmt::format("is {}, but must be a list", shown(*this)));
  std::vector<JsonValue> items;
  for (const nlohmann::json& item : json_of(*this))
    items.push_back({file_, &item, fmt::format("{}[{}]", place_, items.size())});
  return items;
}

std::vector<std::string> JsonValue::keys() const {
  if (*this && !json_of(*this).is_object())
    refuse(fmt::format("is {}, but must be an object", shown(*this)));
  std::vector<std::string> all;
  for (const auto& item : json_of(*this).items()) all.push_back(item.key());
  return all;
}

std::string JsonValue::text(const std::optional<std::string>& usual) const {
  return read_as(*this, json_of(*this).is_string(), usual, "text");
}

bool JsonValue::flag(std::optional<bool> usual) const {
  return read_as(*this, json_of(*this).is_boolean(), usual, "true or false");
}

double JsonValue::number(std::optional<double> usual) const {
  return read_as(*this, json_of(*this).is_number(), usual, "a number");
}

int64_t JsonValue::integer(std::optional<int64_t> usual, int64_t least) const {
  const bool fits = json_of(*this).is_number_integer() && json_of(*this).get<double>() >= least &&
                    json_of(*this).get<double>() <= INT32_MAX;
  return read_as(*this, fits, usual,
                 fits ? "" : fmt::format("a whole number from {} up to 2^31", least));
}

void JsonValue::expect(bool built) const { expect_json(*this, built); }
void JsonValue::expect(int built) const { expect_json(*this, built); }
void JsonValue::expect(const char* built) const { expect_json(*this, built); }
void JsonValue::expect(std::nullptr_t) const { expect_json(*this, nullptr); }

void JsonValue::refuse_unread(std::string_view harmless) const {
  const std::string listed = fmt::format(" {} ", harmless);
  for (const std::string& key : keys()) {
    const nlohmann::json& value = json_of(*this).at(key);
    if (value.is_null() || file_->looked_up.contains(&value) || key.starts_with('_') ||
        key.find('.') != std::string::npos || listed.find(" " + key + " ") != std::string::npos)
      continue;
    (*this)[key].refuse("is a setting that spool does not know. If it changes nothing, remove it");
  }
}

void JsonValue::refuse(std::string_view cause) const {
  throw FileError("{}: {:?}: {:?} {}", file_->op, file_->path, place_, cause);
}

void JsonValue::refuse_as_not_built() const {
  refuse(fmt::format("is {}, which spool does not support", shown(*this)));
}

}  // namespace spool::models
