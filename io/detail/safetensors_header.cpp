#include <spool/io/detail/safetensors_header.h>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace spool::detail {
namespace {

constexpr size_t safetensors_header_limit = 100'000'000;  // the reference implementation's
constexpr int safetensors_depth_limit = 32;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::string_view lod_key_prefix = "spool.lod.";

// Takes the JSON one token at a time. A tree would take many times the header's size, and would
// hide a key that appears twice.
//
// Depth 1 is inside the header, 2 inside an entry or the metadata, and 3 inside a list of numbers.
class HeaderListener final : public nlohmann::json::json_sax_t {
 public:
  HeaderListener(const InputFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool start_object(size_t /*count*/) override {
    if (depth_ > 1) other_value();
    return descend();
  }

  bool start_array(size_t /*count*/) override {
    if (depth_ != 2 || !in_numbers()) other_value();
    numbers_.clear();
    return descend();
  }

  bool key(std::string& text) override {
    if (depth_ == 1) {
      if (!names_.insert(text).second) file_.refuse("the key {:?} appears twice", text);
      entry_ = {.name = std::move(text)};
      fields_.clear();
    } else if (depth_ == 2) {
      if (!fields_.insert(text).second)
        file_.refuse("the key {:?} appears twice in {:?}", text, entry_.name);
      field_ = std::move(text);
    }
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && in_metadata()) {
      header_.metadata.emplace(field_, std::move(text));
    } else if (depth_ == 2 && field_ == "dtype") {
      entry_.encoding = safetensors_encoding(text);
      if (!entry_.encoding)
        entry_.why_unreadable =
            fmt::format("{:?} has the dtype {:?}, which spool cannot hold", entry_.name, text);
    } else {
      other_value();
    }
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (depth_ != 3 || !in_numbers() || !std::in_range<int64_t>(number)) return other_value();
    if (numbers_.size() == max_rank) refuse_field();
    numbers_.push_back(static_cast<int64_t>(number));
    return true;
  }

  bool end_array() override {
    if (--depth_ != 2 || !in_numbers()) return true;
    if (field_ == "shape") {
      entry_.shape = numbers_;
    } else {
      if (numbers_.size() != 2 || numbers_[0] > numbers_[1]) refuse_field();
      entry_.begin = numbers_[0];
      entry_.end = numbers_[1];
    }
    return true;
  }

  bool end_object() override {
    if (--depth_ != 1 || in_metadata()) return true;
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      if (!fields_.contains(field)) file_.refuse("{:?} has no {}", entry_.name, field);
    }
    header_.entries.push_back(std::move(entry_));
    return true;
  }

  bool null() override { return (depth_ == 1 && in_metadata()) || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*negative*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return other_value();
  }
  bool binary(binary_t& /*bytes*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    file_.refuse("the header is not valid JSON, at its byte {}", position);
  }

 private:
  bool in_metadata() const { return entry_.name == metadata_key; }
  bool in_numbers() const {
    return !in_metadata() && (field_ == "shape" || field_ == "data_offsets");
  }

  bool descend() {
    if (++depth_ > safetensors_depth_limit)
      file_.refuse("the header is nested more than {} deep", safetensors_depth_limit);
    return true;
  }

  // As in the reference implementation, a field that the format does not know may hold anything.
  bool other_value() const {
    if (depth_ == 0) file_.refuse("the header is not a JSON object");
    if (depth_ == 1) file_.refuse("{:?} is not a JSON object", entry_.name);
    if (in_metadata()) file_.refuse("the metadata {:?} is not a string", field_);
    if (field_ == "dtype" || in_numbers()) refuse_field();
    return true;
  }

  [[noreturn]] void refuse_field() const {
    if (field_ == "dtype") file_.refuse("the dtype of {:?} is not a string", entry_.name);
    if (field_ == "shape")
      file_.refuse("the shape of {:?} is not a list of at most {} sizes", entry_.name, max_rank);
    file_.refuse("the data_offsets of {:?} are not two offsets in order", entry_.name);
  }

  const InputFile& file_;
  SafetensorsHeader& header_;
  int depth_ = 0;
  std::set<std::string> names_, fields_;
  SafetensorsEntry entry_;
  std::string field_;
  std::vector<int64_t> numbers_;
};

void check_data_layout(const InputFile& file, std::vector<SafetensorsEntry>& entries) {
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return std::pair(entry.begin, entry.end); });
  int64_t covered = 0;
  std::string_view previous;
  for (const auto& [name, encoding, shape, lod, begin, end, why_unreadable] : entries) {
    const std::optional<int64_t> bytes = encoding ? encoding->bytes(shape) : end - begin;
    if (!bytes) file.refuse("the shape {} of {:?} is too large", shape, name);
    if (*bytes != end - begin) {
      file.refuse("{:?} is {} of shape {}, which takes {} bytes, but its data_offsets span {}",
                  name, encoding->safetensors, shape, *bytes, end - begin);
    }
    if (begin < covered) file.refuse("the data of {:?} and {:?} overlap", previous, name);
    if (begin > covered)
      file.refuse("there is a gap of {} bytes before the data of {:?}", begin - covered, name);
    covered = end;
    previous = name;
  }
  file.expect_data(covered);
}

Lod parse_stored_lod(const InputFile& file, const SafetensorsEntry& entry,
                     const std::string& text) {
  using nlohmann::json;
  const auto refuse = [&] {
    file.refuse("the LoD of {:?} is not a list of lists of offsets", entry.name);
  };
  const auto check_token = [&](int depth, json::parse_event_t event, const json& token) {
    using enum json::parse_event_t;
    const bool list = event == array_start || event == array_end;
    if (depth < 2 ? !list : !token.is_number_unsigned()) refuse();
    return true;
  };
  const json levels = json::parse(text, check_token, /*allow_exceptions=*/false);
  if (levels.is_discarded() || levels.empty()) refuse();

  Lod lod;
  try {
    lod = Lod::from_offsets(levels.get<Lod::Levels>());
  } catch (const LodError& error) {
    file.refuse("the LoD of {:?} is corrupt: {}", entry.name, error.what());
  }
  if (entry.shape.empty() || lod.rows() != entry.shape[0]) {
    file.refuse("the LoD of {:?} covers {} rows, but its shape is {}", entry.name, lod.rows(),
                entry.shape);
  }
  return lod;
}

void take_stored_lods(const InputFile& file, SafetensorsHeader& header) {
  for (SafetensorsEntry& entry : header.entries) {
    if (const auto stored = header.metadata.extract(std::string(lod_key_prefix) + entry.name))
      entry.lod = parse_stored_lod(file, entry, stored.mapped());
  }
  for (const auto& [key, value] : header.metadata) {
    if (key.starts_with(lod_key_prefix))
      file.refuse("the metadata {:?} is the LoD of a tensor that is not there", key);
  }
}

}  // namespace

SafetensorsHeader read_safetensors_header(InputFile& file) {
  const std::string text = file.read_header(sizeof(uint64_t), safetensors_header_limit);
  // The parser would take a zero byte for the end.
  if (const size_t zero = text.find('\0'); zero != std::string::npos)
    file.refuse("the header is not valid JSON, at its byte {}", zero + 1);

  SafetensorsHeader header;
  HeaderListener listener(file, header);
  nlohmann::json::sax_parse(text, &listener);
  check_data_layout(file, header.entries);
  take_stored_lods(file, header);
  return header;
}

std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path) {
  const auto refusal = [&](const std::string& cause) {
    return ValueError("save_safetensors: cannot write {:?}: {}", path, cause);
  };
  const auto quoted = [&](const std::string& text) {
    try {
      return nlohmann::json(text).dump();
    } catch (const nlohmann::json::type_error&) {
      throw refusal(fmt::format("the text {:?} is not UTF-8", text));
    }
  };

  std::vector<std::string> members;
  std::vector<std::string> notes;
  for (const auto& [key, value] : header.metadata) {
    if (key.starts_with(lod_key_prefix))
      throw refusal(fmt::format("the metadata key {:?} is reserved for a LoD", key));
    notes.push_back(quoted(key) + ":" + quoted(value));
  }
  for (const auto& [name, encoding, shape, lod, begin, end, why_unreadable] : header.entries) {
    if (name == metadata_key) throw refusal(fmt::format("the name {:?} is reserved", name));
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                                  quoted(name), encoding->safetensors, shape, begin, end));
    if (lod.empty()) continue;
    notes.push_back(quoted(std::string(lod_key_prefix) + name) + ":" +
                    quoted(nlohmann::json(lod.offsets()).dump()));
  }
  if (!notes.empty())
    members.insert(members.begin(),
                   fmt::format("{:?}:{{{}}}", metadata_key, fmt::join(notes, ",")));

  std::string text = fmt::format("{{{}}}", fmt::join(members, ","));
  const uint64_t length = (text.size() + 7) / 8 * 8;  // so that the data is aligned
  if (length > safetensors_header_limit) {
    throw refusal(fmt::format("the header would have {} bytes, and the limit is {}", length,
                              safetensors_header_limit));
  }
  text.resize(length, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
}

}  // namespace spool::detail
