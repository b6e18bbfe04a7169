#pragma once

#include <spool/models/pretrained.h>
#include <spool/nn/layers/key_value_cache.h>

#include <functional>
#include <span>

namespace spool::models {

struct LanguageArchitecture;

struct GenerateOptions {
  int64_t max_tokens = 50;  ///< it also stops after an end token, and where the context is full
  double temperature = 0;   ///< 0 is greedy; sample_logits explains this and the next two
  int64_t top_k = 0;
  double top_p = 1;
  std::function<bool(int64_t)> on_token = {};  ///< sees each at once; false stops
  /// Above 1, it follows so many texts at once, and draws nothing. on_token then comes at the end.
  int64_t beams = 1;
  double length_penalty = 1;    ///< a finished beam scores its log probability / length^this
  bool early_stopping = false;  ///< the search ends as soon as `beams` have finished
};

/// What generate() keeps to, whatever its options are. The names are those of transformers.
struct TokenRules {
  double repetition_penalty = 1;     ///< makes the tokens so far less likely
  int64_t no_repeat_ngram_size = 0;  ///< no run of so many tokens comes twice
  int64_t min_length = 0,
          min_new_tokens = 0;  ///< before an end token: with the prompt, and without
  std::vector<std::vector<int64_t>> banned = {};  ///< runs of tokens that it never completes
  std::vector<int64_t> never_first = {};
};

/// GPT-2, Llama or Qwen2. It takes ids, [rows], with a LoD or as one sequence, and gives the logits
/// of each row's next token, [rows, vocabulary]. It refuses a sequence that is longer than its
/// context.
class LanguageModel : public Pretrained {
 public:
  /// One for each layer.
  using Cache = std::vector<nn::KeyValueCache>;

  Tensor forward(const Tensor& ids) override;

  /// For sequences of up to `capacity` tokens.
  Cache make_cache(int64_t capacity) const;
  /// Goes on from the tokens in the cache, and adds these. Call it under NoGrad.
  Tensor forward(const Tensor& ids, Cache& cache);
  /// The same for each sequence's last row alone: [sequences, vocabulary].
  Tensor next_logits(const Tensor& ids, Cache& cache);

  /// The new ids, with the end token if one came. It runs in eval mode, whatever the model's is.
  std::vector<int64_t> generate(std::span<const int64_t> prompt, const GenerateOptions& options);
  std::vector<int64_t> generate(std::span<const int64_t> prompt) {
    return generate(prompt, usual_options);
  }

  /// The most tokens in a sequence.
  int64_t context() const;
  int64_t vocabulary() const;

  // These are from the folder's generation_config.json, or else its config.json.
  std::vector<int64_t> end_tokens;  ///< those at which generate() stops
  TokenRules rules;
  GenerateOptions usual_options;

 private:
  friend LanguageModel load_language_model(const std::filesystem::path& folder,
                                           ModelOptions options);
  LanguageModel() = default;
  LanguageArchitecture& architecture() const;
  Tensor hidden_states(const Tensor& ids, Cache& cache);

  std::shared_ptr<LanguageArchitecture> architecture_;
};

/// From a folder with a config.json, and a model.safetensors or an index of shards. A setting that
/// would change the results and is not built is a FileError with its name.
LanguageModel load_language_model(const std::filesystem::path& folder, ModelOptions options = {});

}  // namespace spool::models
