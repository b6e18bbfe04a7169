#include <spool/models/architecture/architecture.h>

namespace spool::models {

Tensor Tokens::attend(size_t layer, const Tensor& q, const Tensor& k, const Tensor& v,
                      int64_t features, const AttentionOptions& options) const {
  const auto in_heads = [&](const Tensor& x) {
    return x.rank() == 3 ? x : unflatten(x, 1, {x.size(1) / features, features});
  };
  return flatten(caches.empty()
                     ? sequence_attention(in_heads(q), in_heads(k), in_heads(v), options)
                     : caches[layer].attend(in_heads(q), in_heads(k), in_heads(v), options.scale),
                 1);
}

Tokens TextArchitecture::prepare(std::string_view op, const Tensor& ids,
                                 std::span<nn::KeyValueCache> caches) const {
  if (ids.rank() != 1) {
    throw ShapeError(
        "{}: the ids are {}, but must be one list. For a batch, give it a LoD, as from_sequences "
        "and encode_batch do.",
        op, ids.shape());
  }
  const Tensor all = ids.lod().empty() ? with_lod(ids, Lod::from_lengths({{ids.numel()}})) : ids;
  const std::vector<int64_t> lengths = all.lod().lengths().back();
  const std::span<const int64_t> past =
      caches.empty() ? std::span<const int64_t>() : caches[0].lengths();
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (const int64_t length = lengths[i] + (i < past.size() ? past[i] : 0); length > context)
      throw ValueError("{}: a text has {} tokens, but the model's context is {}", op, length,
                       context);
  }
  return {all, caches.empty() ? sequence_positions(all) : caches[0].positions(all), caches};
}

TextArchitecture::Head TextArchitecture::add_classifier(Assembly& assembly, int64_t labels,
                                                        bool /*tags_tokens*/) {
  return std::ref(assembly.head_layer("classifier", width, labels, true));
}

void LanguageArchitecture::add_head(Assembly& assembly, nn::Embedding& table,
                                    bool is_usually_tied) {
  embedding = &table;
  const bool is_tied = assembly.config()["tie_word_embeddings"].flag(is_usually_tied);
  if (is_tied && !assembly.has("lm_head.weight")) return;
  head = &assembly.put("lm_head", nn::Linear(width, vocabulary, {.bias = false}));
  if (is_tied) head->tie(head->weight, table.weight);
}

int64_t head_features(int64_t width, const JsonValue& heads) {
  if (width % heads.integer() != 0)
    heads.refuse(
        fmt::format("is {}, which does not divide the width of {}", heads.integer(), width));
  return width / heads.integer();
}

}  // namespace spool::models
