#pragma once

#include <spool/io/detail/encoding.h>
#include <spool/io/detail/input_file.h>
#include <spool/io/safetensors.h>

#include <string>
#include <vector>

namespace spool::detail {

struct SafetensorsEntry {
  std::string name;
  const Encoding* encoding = nullptr;  ///< null for a dtype that spool cannot hold
  Shape shape = {};
  Lod lod = {};
  int64_t begin = 0, end = 0;  ///< in bytes, from the start of the data
  std::string why_unreadable = {};
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;  ///< in the order of their data
  Metadata metadata;                      ///< without the LoDs
};

/// Reads up to the data, and refuses a file unless its entries fill the rest exactly.
SafetensorsHeader read_safetensors_header(InputFile& file);

/// All the bytes before the data. Throws a ValueError for what the format cannot hold.
std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path);

}  // namespace spool::detail
