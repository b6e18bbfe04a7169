#pragma once

#include <spool/io/tensor_map.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace spool {

/// Free text by key, kept in a file beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// Saves the tensors' values and LoDs. The file is replaced all at once: a crash, or a FileError
/// such as for a full disk, leaves the old one whole.
///
/// A ValueError refuses an undefined tensor, text that is not UTF-8, the name "__metadata__", and
/// metadata keys that start with "spool.lod.", under which the LoDs are kept.
void save_safetensors(const std::string& path, const TensorMap& tensors, const Metadata& metadata);
void save_safetensors(const std::string& path, const TensorMap& tensors);

/// Reads every tensor. float16 and bfloat16 are widened to float32, int8, int16 and uint16 to
/// int32, and uint32 to int64. A file that is missing, cut short or corrupt, or that has any other
/// dtype that spool lacks, throws a FileError before a tensor is allocated.
///
/// A path that ends in ".json" is an index of shards, which lie in the same folder.
TensorMap load_safetensors(const std::string& path);

struct SafetensorsOptions {
  /// Picks the keys to read. The others' bytes are passed over, whatever their dtype.
  std::function<bool(const std::string&)> wanted = {};
  /// The dtype for all floating tensors, which are converted as they are read.
  std::optional<DType> floating = {};
  /// Without `floating`, this leaves float16 and bfloat16 as they are.
  bool keep_16_bits = false;
};
TensorMap load_safetensors_with(const std::string& path, const SafetensorsOptions& options);

/// Checks the file in the same way, but reads its header only.
Metadata load_safetensors_metadata(const std::string& path);

}  // namespace spool
