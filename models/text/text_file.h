#pragma once

#include <filesystem>
#include <string>

namespace spool::models {

/// A UTF-8 file's text, without a byte order mark, and with \n for each kind of line ending. Any
/// other encoding is a FileError with the line.
std::string read_text(const std::filesystem::path& path);

}  // namespace spool::models
