#pragma once

#include <spool/core/base/error.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

namespace spool::detail {

/// Throws a FileError in the name of `op`.
inline void write_text(std::string_view op, const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file)
    throw FileError("{}: cannot write {:?}: {}", op, path, std::generic_category().message(errno));
}

}  // namespace spool::detail
