#pragma once

#include <spool/core/base/error.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace spool::detail {
struct JsonFile;
}

namespace spool::models {

/// A value in a JSON file. Whatever is wrong with it is a FileError that names the file and its
/// place there. A key that is missing reads as null.
class JsonValue {
 public:
  /// The file's object. The errors name `op`, which has to stay.
  JsonValue(std::string_view op, const std::filesystem::path& file);

  JsonValue operator[](const std::string& key) const;
  std::vector<JsonValue> list() const;
  std::vector<std::string> keys() const;
  /// Whether it is not null.
  explicit operator bool() const;

  // Without a default, these refuse a null.
  std::string text(const std::optional<std::string>& usual = {}) const;
  bool flag(std::optional<bool> usual = {}) const;
  double number(std::optional<double> usual = {}) const;
  /// From `least` up to 2^31.
  int64_t integer(std::optional<int64_t> usual = {}, int64_t least = 1) const;

  /// For a setting of which one value is built: these refuse any but that and null.
  void expect(bool built) const;
  void expect(int built) const;
  void expect(const char* built) const;
  void expect(std::nullptr_t) const;
  /// Refuses a key of this object that has a value, but has not been looked up and is not among the
  /// `harmless`, which blanks separate. Names with a dot or a leading "_" are other programs'
  /// notes.
  void refuse_unread(std::string_view harmless) const;
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_as_not_built() const;

 private:
  friend detail::JsonFile;

  JsonValue(std::shared_ptr<const detail::JsonFile> file, const void* value, std::string place)
      : file_(std::move(file)), value_(value), place_(std::move(place)) {}

  std::shared_ptr<const detail::JsonFile> file_;
  const void* value_;
  std::string place_;
};

}  // namespace spool::models
