#include <spool/autograd/guards.h>
#include <spool/models/detail/architectures.h>
#include <spool/models/detail/beams.h>
#include <spool/models/detail/harmless_keys.h>
#include <spool/models/detail/token_rules.h>
#include <spool/models/language_model.h>
#include <spool/nn/detail/eval_mode.h>

#include <algorithm>
#include <cmath>

namespace spool::models {

LanguageArchitecture& LanguageModel::architecture() const {
  require_not_moved();
  return *architecture_;
}

int64_t LanguageModel::context() const { return architecture().context; }
int64_t LanguageModel::vocabulary() const { return architecture().vocabulary; }

Tensor LanguageModel::forward(const Tensor& ids) {
  LanguageArchitecture& own = architecture();
  return own.logits(with_lod(own.hidden_states(own.prepare("LanguageModel", ids)), ids.lod()));
}

LanguageModel::Cache LanguageModel::make_cache(int64_t capacity) const {
  Cache cache;
  for (int64_t i = 0; i < architecture().layers; ++i)
    cache.emplace_back(std::min(capacity, context()));
  return cache;
}

Tensor LanguageModel::hidden_states(const Tensor& ids, Cache& cache) {
  LanguageArchitecture& own = architecture();
  if (std::ssize(cache) != own.layers) {
    throw ValueError("LanguageModel: the cache is for {} layers, not {}. Use make_cache().",
                     cache.size(), own.layers);
  }
  return own.hidden_states(own.prepare("LanguageModel", ids, cache));
}

Tensor LanguageModel::forward(const Tensor& ids, Cache& cache) {
  return architecture().logits(with_lod(hidden_states(ids, cache), ids.lod()));
}

Tensor LanguageModel::next_logits(const Tensor& ids, Cache& cache) {
  return architecture().logits(sequence_pool(hidden_states(ids, cache), Pool::last));
}

std::vector<int64_t> LanguageModel::generate(std::span<const int64_t> prompt,
                                             const GenerateOptions& options) {
  if (prompt.empty())
    throw ValueError("generate: the prompt is empty, and needs at least one token");
  if (std::ssize(prompt) > context()) {
    throw ValueError("generate: the prompt has {} tokens, but the model's context is {}",
                     prompt.size(), context());
  }
  if (options.max_tokens < 0)
    throw ValueError("generate: max_tokens is {}, below 0", options.max_tokens);
  constexpr int64_t most_beams = 1024;
  if (options.beams < 1 || options.beams > most_beams || !std::isfinite(options.length_penalty))
    throw ValueError(
        "generate: beams is {} and length_penalty {}; they must be in 1 .. {}, and finite",
        options.beams, options.length_penalty, most_beams);
  if (options.beams > 1 && options.temperature != 0)
    throw ValueError("generate: beams draw nothing, so the temperature must be 0, not {}",
                     options.temperature);
  const detail::EvalMode in_eval_mode(*this);
  const NoGrad no_grad;
  const UseDevice here(architecture().embedding->weight.device());
  const int64_t most = std::min(options.max_tokens, context() - std::ssize(prompt));
  if (options.beams > 1) {
    std::vector<int64_t> best = detail::search_beams(*this, prompt, most, options);
    for (size_t i = 0; options.on_token && i < best.size(); ++i) {
      if (!options.on_token(best[i])) best.resize(i + 1);
    }
    return best;
  }
  Cache cache = make_cache(std::ssize(prompt) + most);
  std::vector<int64_t> made, all;
  for (std::vector<int64_t> unseen(prompt.begin(), prompt.end()); std::ssize(made) < most;
       unseen = {made.back()}) {
    all.insert(all.end(), unseen.begin(), unseen.end());
    const Tensor logits = detail::apply_token_rules(*this, next_logits(from_vector(unseen), cache),
                                                    all, std::ssize(made));
    made.push_back(
        sample_logits(logits, {options.temperature, options.top_k, options.top_p}).item<int64_t>());
    if ((options.on_token && !options.on_token(made.back())) ||
        std::ranges::count(end_tokens, made.back()) > 0)
      break;
  }
  return made;
}

LanguageModel load_language_model(const std::filesystem::path& folder, ModelOptions options) {
  constexpr std::string_view op = "load_language_model";
  LanguageModel model;
  Assembly assembly(op, folder, options, model, "CAUSAL_LM", detail::language_model_types());
  model.architecture_ = detail::make_language_model(assembly);
  const std::filesystem::path own = folder / "generation_config.json";
  const bool has_own = std::filesystem::exists(own);
  const JsonValue settings = has_own ? JsonValue(op, own) : assembly.config();
  const JsonValue ends = assembly.config()["eos_token_id"];
  for (const JsonValue& id : detail::json_of(ends).is_number() ? std::vector{ends} : ends.list())
    model.end_tokens.push_back(id.integer({}, 0));
  detail::read_generation(settings, model);
  // max_length only bounds the output, as GenerateOptions::max_tokens does here.
  if (has_own) settings.refuse_unread(fmt::format("{}max_length", detail::harmless::in_generation));
  assembly.finish();
  return model;
}

}  // namespace spool::models
