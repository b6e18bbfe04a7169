#pragma once

#include <spool/core/base/error.h>

#include <nlohmann/json.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace spool::detail {

/// A value in a JSON file. Whatever is wrong with it is a FileError that names the file and its
/// place there. A key that is missing reads as null.
class JsonValue {
 public:
  JsonValue(std::string_view op, const std::filesystem::path& file);

  JsonValue operator[](const std::string& key) const;
  std::vector<JsonValue> list() const;
  std::vector<std::string> keys() const;
  explicit operator bool() const { return !value_->is_null(); }
  const nlohmann::json& json() const { return *value_; }

  // Without a default, these refuse a null.
  std::string text(const std::optional<std::string>& usual = {}) const;
  bool flag(std::optional<bool> usual = {}) const;
  double number(std::optional<double> usual = {}) const;
  /// From `least` up to 2^31.
  int64_t integer(std::optional<int64_t> usual = {}, int64_t least = 1) const;

  /// For a setting of which spool has built one value: refuses any but that and null.
  void expect(const nlohmann::json& built) const;
  /// Refuses a key of this object that has a value, but has not been looked up and is not among the
  /// `harmless`, which blanks separate. Names with a dot or a leading "_" are other programs'
  /// notes.
  void refuse_unread(std::string_view harmless) const;
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_as_not_built() const;

 private:
  struct File {
    std::string_view op;
    std::string path;
    nlohmann::json all;
    mutable std::set<const nlohmann::json*> looked_up = {};
  };

  JsonValue(const JsonValue& parent, const nlohmann::json& value, std::string place)
      : file_(parent.file_), value_(&value), place_(std::move(place)) {}
  template <class T>
  T read(bool fits, const std::optional<T>& usual, std::string_view kind) const;
  std::string shown() const;

  std::shared_ptr<const File> file_;
  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace spool::detail
