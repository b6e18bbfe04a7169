#pragma once

// What lies behind a JsonValue. The installed headers do not show nlohmann's.

#include <spool/models/architecture/json_value.h>

#include <nlohmann/json.hpp>

#include <set>

namespace spool::detail {

using models::JsonValue;

struct JsonFile {
  static const nlohmann::json& of(const JsonValue& value) {
    return *static_cast<const nlohmann::json*>(value.value_);
  }
  /// As if the file held this.
  static JsonValue holding(std::string_view op, const std::filesystem::path& path,
                           nlohmann::json all);
  /// An empty object where there is no such file.
  static JsonValue if_there(std::string_view op, const std::filesystem::path& path);

  std::string_view op;
  std::string path;
  nlohmann::json all;
  mutable std::set<const nlohmann::json*> looked_up = {};
};

inline const nlohmann::json& json_of(const JsonValue& value) { return JsonFile::of(value); }

void make_folder(std::string_view op, const std::filesystem::path& folder);
/// Makes the file's folders, and replaces it all at once.
void write_file(std::string_view op, const std::filesystem::path& path, std::string_view text);

}  // namespace spool::detail
