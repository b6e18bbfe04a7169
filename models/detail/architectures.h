#pragma once

// What each kind of model asks of an architecture. One holds references to the model's layers.

#include <spool/models/detail/assembly.h>
#include <spool/ops/ops.h>

namespace spool::detail {

/// Token ids, with a LoD, and what attention among their rows needs.
struct Tokens {
  Tensor ids;
  Tensor positions;
  std::span<nn::KeyValueCache> caches = {};  ///< one for each layer, or none

  /// [rows, heads * features] or [rows, heads, features] each. The result is the former.
  Tensor attend(size_t layer, const Tensor& q, const Tensor& k, const Tensor& v, int64_t features,
                const AttentionOptions& options) const;
};

struct TextArchitecture {
  virtual ~TextArchitecture() = default;
  /// [rows, width], in float32.
  virtual Tensor hidden_states(const Tokens& tokens) = 0;

  /// Checks ids, and gives them a LoD and positions.
  Tokens prepare(std::string_view op, const Tensor& ids,
                 std::span<nn::KeyValueCache> caches = {}) const;

  int64_t layers = 0, width = 0, vocabulary = 0, context = 0;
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

struct ImageArchitecture {
  virtual ~ImageArchitecture() = default;
  /// [batch, width]
  virtual Tensor features(const Tensor& images) = 0;

  nn::Linear* head = nullptr;
};

std::shared_ptr<LanguageArchitecture> make_gpt2(Assembly& assembly);
std::shared_ptr<LanguageArchitecture> make_llama(Assembly& assembly);
std::shared_ptr<TextArchitecture> make_bert(Assembly& assembly);
std::shared_ptr<ImageArchitecture> make_resnet(Assembly& assembly);

/// The features of each head, where the heads divide the width.
int64_t head_features(int64_t width, const JsonValue& heads);

}  // namespace spool::detail
