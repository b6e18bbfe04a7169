#include <spool/io/detail/json_file.h>
#include <spool/io/detail/shard_index.h>

#include <filesystem>

namespace spool::detail {

std::map<std::string, std::set<std::string>> read_shard_index(const std::string& path) {
  InputFile file("load_safetensors", path);
  const nlohmann::json index = read_json_object(file);
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object())
    file.refuse("this is JSON text, but no index of shards: it has no \"weight_map\"");
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [key, place] : places->items()) {
    const std::string name = place.is_string() ? place.get<std::string>() : "";
    if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
        name == "..")
      file.refuse("the shard {:?} of {:?} is no file in the index's own folder", name, key);
    shards[std::filesystem::path(path).replace_filename(name)].insert(key);
  }
  return shards;
}

}  // namespace spool::detail
