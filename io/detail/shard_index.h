#pragma once

#include <map>
#include <set>
#include <string>

namespace spool::detail {

/// Reads a model.safetensors.index.json: the path of each shard, with the keys that it holds.
/// Refuses a shard that is not in the index's own folder.
std::map<std::string, std::set<std::string>> read_shard_index(const std::string& path);

}  // namespace spool::detail
