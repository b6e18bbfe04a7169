#include <spool/io/safetensors.h>
#include <spool/models/detail/json.h>
#include <spool/models/pretrained.h>

#include <algorithm>

namespace spool::models {

void Pretrained::save(const std::filesystem::path& folder) const {
  const TensorMap state = state_dict();
  for (const auto& [key, tensor] : state) {
    if (!std::ranges::binary_search(keys_, key)) {
      throw ValueError(
          "save: the model has gained {:?}, which no loader would take. Call "
          "merge_lora or merge first.",
          key);
    }
  }
  detail::make_folder("save", folder);
  save_safetensors(folder / "model.safetensors", state, {{"format", "pt"}});
  for (auto [name, text] : files_) {
    if (name == "config.json") {
      nlohmann::json config = nlohmann::json::parse(text);
      for (const char* key : {"dtype", "torch_dtype"}) {
        if (config.contains(key)) config[key] = to_string(parameters()[0].dtype());
      }
      text = config.dump(2) + "\n";
    }
    detail::write_file("save", folder / name, text);
  }
}

}  // namespace spool::models
