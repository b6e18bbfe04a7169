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

  // What an earlier model has left there would count as this one's.
  const auto remove_others = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) {
      std::error_code error;
      if (!files_.contains(name) && !remove(folder / name, error) && error)
        throw FileError("save: cannot remove the old {:?}: {}", (folder / name).string(),
                        error.message());
    }
  };
  remove_others({"generation_config.json"});
  if (files_.contains("tokenizer.json") || files_.contains("vocab.txt"))
    remove_others({"tokenizer.json", "vocab.txt", "tokenizer_config.json",
                   "special_tokens_map.json", "added_tokens.json"});
  if (files_.contains("modules.json"))
    remove_others({"sentence_bert_config.json", "config_sentence_transformers.json"});
}

}  // namespace spool::models
