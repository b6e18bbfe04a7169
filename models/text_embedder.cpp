#include <spool/io/detail/json_file.h>
#include <spool/models/detail/architectures.h>
#include <spool/models/text/detail/pattern.h>
#include <spool/models/text_tasks.h>

namespace spool::models {
namespace {

constexpr std::string_view embedder_op = "load_text_embedder";

struct PoolingMode {
  const char *name, *older_flag;
  Pool pool;
};
// In the order in which the older flags put them side by side.
constexpr std::array<PoolingMode, 6> pooling_modes = {
    {{"cls", "cls_token", Pool::first},
     {"max", "max_tokens", Pool::max},
     {"mean", "mean_tokens", Pool::mean},
     {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Pool::sqrt},
     {"weightedmean", "weightedmean_tokens", Pool::sum},
     {"lasttoken", "lasttoken", Pool::last}}};

const PoolingMode* find_pooling(const std::string& name) {
  const auto found = std::ranges::find(pooling_modes, name, &PoolingMode::name);
  return found == pooling_modes.end() ? nullptr : &*found;
}

std::vector<std::string> read_pooling(const JsonValue& settings) {
  std::vector<std::string> flagged, named;
  for (const PoolingMode& mode : pooling_modes) {
    if (settings[fmt::format("pooling_mode_{}", mode.older_flag)].flag(mode.pool == Pool::mean))
      flagged.emplace_back(mode.name);
  }
  const JsonValue modes = settings["pooling_mode"];
  for (const JsonValue& mode :
       detail::json_of(modes).is_string() ? std::vector{modes} : modes.list()) {
    if (!find_pooling(named.emplace_back(mode.text()))) mode.refuse_as_not_built();
  }
  if (named.empty() && flagged.empty()) modes.refuse("is missing, and no flag names a way to pool");
  settings.refuse_unread("word_embedding_dimension embedding_dimension include_prompt");
  return named.empty() ? flagged : named;
}

std::vector<JsonValue> read_modules(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "modules.json";
  if (!exists(path)) {
    throw FileError(
        "{}: {:?} has no modules.json, so nothing says how to pool. Fetch it again with "
        "scripts/download.sh, or pool the states of load_text_encoder yourself.",
        embedder_op, folder.string());
  }
  detail::InputFile file(embedder_op, path);
  const JsonValue all = detail::JsonFile::holding(embedder_op, path, detail::read_json(file));
  const std::array<std::string, 3> kinds = {".Transformer", ".Pooling", ".Normalize"};
  for (size_t i = 0; const JsonValue& module : all.list()) {
    const std::string type = module["type"].text();
    if (i == kinds.size() || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(kinds[i]))
      module["type"].refuse_as_not_built();
    ++i;
  }
  if (all.list().size() < 2) file.refuse("it lists no Pooling module");
  return all.list();
}

}  // namespace

Tensor TextEmbedder::forward(const Tensor& ids) {
  return run(ids, {}, [&](const Tensor& states) {
    Inputs pooled;
    for (const std::string& name : pools_) {
      const Pool pool = find_pooling(name)->pool;
      const Tensor weights =
          pool == Pool::sum ? expand_dims(sequence_positions(states), 1) + 1.0 : Tensor();
      pooled.push_back(weights.defined() ? sequence_pool(states * weights, pool) /
                                               clamp_min(sequence_pool(weights, pool), 1)
                                         : sequence_pool(states, pool));
    }
    const Tensor all = concat(pooled, 1);
    return normalizes_ ? normalize(all, 1) : all;
  });
}

TextEmbedder load_text_embedder(const std::filesystem::path& folder, ModelOptions options) {
  TextEmbedder model(folder);
  const std::vector<JsonValue> modules = read_modules(folder);
  modules[0]["path"].expect("");
  const std::string pooling_folder = modules[1]["path"].text(),
                    pooling_file = pooling_folder + "/config.json";
  if (!detail::Pattern(R"(\A\w[\w.-]*\z)").is_found_in(pooling_folder))
    modules[1]["path"].refuse("must name a folder inside the model's own");
  const JsonValue pooling(embedder_op, folder / pooling_file);
  model.pools_ = read_pooling(pooling);
  model.normalizes_ = modules.size() == 3;

  const JsonValue own =
      detail::JsonFile::if_there(embedder_op, folder / "sentence_bert_config.json");
  const JsonValue whole =
      detail::JsonFile::if_there(embedder_op, folder / "config_sentence_transformers.json");
  const std::string prompt = whole["default_prompt_name"]
                                 ? whole["prompts"][whole["default_prompt_name"].text()].text()
                                 : "";
  if (!prompt.empty()) pooling["include_prompt"].expect(true);
  whole["truncate_dim"].expect(nullptr);
  own["transformer_task"].expect("feature-extraction");
  own["module_output_name"].expect("token_embeddings");
  // As there, a text loses the space around it. One that is no UTF-8 is left for the tokenizer to
  // refuse.
  model.prepare_ = [prompt, lowers = own["do_lower_case"].flag(false),
                    margins = detail::Pattern(R"(\A\s+|(?<!\s)\s++\z)")](const std::string& text) {
    if (detail::valid_length(text) < text.size()) return text;
    const std::string bare = margins.replaced(prompt + text, "");
    return lowers ? detail::lowercased(bare) : bare;
  };

  Assembly assembly(embedder_op, folder, options, model, "FEATURE_EXTRACTION",
                    detail::encoder_types());
  model.take_encoder(assembly, own["max_seq_length"]
                                   ? std::optional(own["max_seq_length"].integer())
                                   : std::nullopt);
  own.refuse_unread("modality_config");
  assembly.finish();
  for (const char* name : {"modules.json", "sentence_bert_config.json",
                           "config_sentence_transformers.json", pooling_file.c_str()})
    assembly.keep_file(name);
  return model;
}

}  // namespace spool::models
