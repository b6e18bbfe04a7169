#pragma once

// What the text models ask of an architecture. The built-in ones are written with just this.

#include <spool/models/architecture/assembly.h>
#include <spool/ops/ops.h>

namespace spool::models {

/// Token ids, with a LoD, and what attention among their rows needs.
struct Tokens {
  Tensor ids;
  Tensor positions;
  std::span<nn::KeyValueCache> caches = {};  ///< one for each layer, or none
  Tensor segments = {};                      ///< 1 in a pair's second text; undefined without pairs

  /// [rows, heads * features] or [rows, heads, features] each. The result is the former.
  Tensor attend(size_t layer, const Tensor& q, const Tensor& k, const Tensor& v, int64_t features,
                const AttentionOptions& options) const;
};

/// It holds references to the layers that its constructor has put into an Assembly, and sets the
/// four sizes.
struct TextArchitecture {
  using Head = std::function<Tensor(const Tensor& states)>;

  virtual ~TextArchitecture() = default;
  /// [rows, width], in float32.
  virtual Tensor hidden_states(const Tokens& tokens) = 0;
  /// Puts a classifier's layers in place. The result gets the states of each token, or of each
  /// text's first. By default it is one layer, "classifier".
  virtual Head add_classifier(Assembly& assembly, int64_t labels, bool tags_tokens);

  /// Checks ids, and gives them a LoD and positions.
  Tokens prepare(std::string_view op, const Tensor& ids,
                 std::span<nn::KeyValueCache> caches = {}) const;

  int64_t layers = 0, width = 0, vocabulary = 0, context = 0;
  std::string family;  ///< how transformers' classes for it start, such as "Bert"
};

struct LanguageArchitecture : TextArchitecture {
  /// Puts the head in place, unless the model has none apart from its embedding.
  void add_head(Assembly& assembly, nn::Embedding& table, bool is_usually_tied);
  Tensor logits(const Tensor& states) const {
    return head ? (*head)(states) : embedding->scores(states);
  }

  nn::Embedding* embedding = nullptr;
  nn::Linear* head = nullptr;
};

/// The features of each head, where the heads divide the width.
int64_t head_features(int64_t width, const JsonValue& heads);

/// From now on, `make` builds the folders whose config has this "model_type": the first for
/// TextEncoder, TextEmbedder and TextClassifier, and the second for LanguageModel. They refuse a
/// type that is taken.
void register_encoder(const std::string& model_type,
                      std::function<std::shared_ptr<TextArchitecture>(Assembly&)> make);
void register_language_model(const std::string& model_type,
                             std::function<std::shared_ptr<LanguageArchitecture>(Assembly&)> make);

}  // namespace spool::models
