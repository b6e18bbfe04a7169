#include <spool/nn/layers/attention.h>
#include <spool/ops/binary.h>
#include <spool/ops/layers/attention.h>
#include <spool/ops/layers/dropout.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::nn {
namespace {

Linear checked_out_proj(int64_t features, int64_t heads, const MultiheadAttentionOptions& options) {
  if (features < 1 || heads < 1 || features % heads != 0) {
    throw ShapeError("MultiheadAttention: {} features do not divide among {} heads", features,
                     heads);
  }
  if (options.kdim.value_or(1) < 1 || options.vdim.value_or(1) < 1) {
    throw ShapeError("MultiheadAttention: kdim and vdim are {} and {}; they must be at least 1",
                     options.kdim.value_or(features), options.vdim.value_or(features));
  }
  spool::detail::checked_dropout("MultiheadAttention", options.dropout);
  return Linear(features, features, {.bias = options.bias});
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t features, int64_t heads,
                                       MultiheadAttentionOptions options)
    : out_proj(add("out_proj", checked_out_proj(features, heads, options))),
      features_(features),
      heads_(heads),
      options_(options) {
  const int64_t kdim = options.kdim.value_or(features);
  const int64_t vdim = options.vdim.value_or(features);
  const auto projection = [&](const char* name, int64_t out,
                              int64_t in) {  // Xavier's uniform start
    return parameter(name, {out, in}, [&] {
      return (2 * rand({out, in}) - 1) * std::sqrt(6.0 / static_cast<double>(out + in));
    });
  };
  if (kdim == features && vdim == features) {
    in_proj_weight = projection("in_proj_weight", 3 * features, features);
  } else {
    q_proj_weight = projection("q_proj_weight", features, features);
    k_proj_weight = projection("k_proj_weight", features, kdim);
    v_proj_weight = projection("v_proj_weight", features, vdim);
  }
  if (!options.bias) return;
  in_proj_bias = parameter("in_proj_bias", zeros({3 * features}));
  out_proj.bias.assign(0);
}

void MultiheadAttention::check(const Tensor& query, const Tensor& key, const Tensor& value) const {
  const bool ragged = !query.lod().empty();
  for (const Tensor* x : {&query, &key, &value}) {
    if (x->rank() == 2 && x->lod().empty()) {
      throw LodError(
          "MultiheadAttention: the input {} has no LoD. Give it one with with_lod(), or give it a "
          "batch axis.",
          x->shape());
    }
  }
  const int batch = options_.batch_first ? 0 : 1;
  const auto fits = [&](const Tensor& x, int64_t features) {
    return x.rank() == (ragged ? 2 : 3) && x.size(-1) == features &&
           (ragged || x.size(batch) == query.size(batch));
  };
  const int64_t kdim = options_.kdim.value_or(features_);
  const int64_t vdim = options_.vdim.value_or(features_);
  if (!fits(query, features_) || !fits(key, kdim) || !fits(value, vdim) ||
      key.shape().without_axis(-1) != value.shape().without_axis(-1)) {
    throw ShapeError(
        "MultiheadAttention: the query {}, key {} and value {} do not fit: they must be [{}, "
        "features] with {}, {} and {} features, and have a value for each key",
        query.shape(), key.shape(), value.shape(),
        ragged                 ? "rows"
        : options_.batch_first ? "batch, time"
                               : "time, batch",
        features_, kdim, vdim);
  }
}

Inputs MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                   const Tensor& value) const {
  const bool packed = in_proj_weight.defined();
  if (packed && query.is_same(key) && key.is_same(value))
    return detail::pieces_of(project_with(query, in_proj_weight, in_proj_bias), features_, -1);
  const Inputs weights =
      packed ? detail::pieces_of(value_of(in_proj_weight), features_)
             : Inputs{value_of(q_proj_weight), value_of(k_proj_weight), value_of(v_proj_weight)};
  const Inputs biases =
      options_.bias ? detail::pieces_of(value_of(in_proj_bias), features_) : Inputs(3);
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const Tensor& mask) {
  return call_with_hooks(query, [&](const Tensor& x) {
    return forward(x, key.is_same(query) ? x : key, value.is_same(query) ? x : value, mask);
  });
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const Tensor& mask) {
  require_not_moved();
  check(query, key, value);
  const AttentionOptions how = {
      .causal = options_.causal, .mask = mask, .dropout = is_training() ? options_.dropout : 0};
  Inputs in = project(query, key, value);
  for (Tensor& x : in)
    x = reshape(x, x.shape().with_size(-1, heads_).with_axis(-1, features_ / heads_));
  if (query.rank() == 2) return out_proj(flatten(sequence_attention(in[0], in[1], in[2], how), 1));

  // To [batch, heads, time, features] and back. These are views, and the result lies as q does.
  const bool batch_first = options_.batch_first;
  for (Tensor& x : in) x = batch_first ? transpose(x, 1, 2) : permute(x, {1, 2, 0, 3});
  const Tensor y = attention(in[0], in[1], in[2], how);
  return out_proj(flatten(batch_first ? transpose(y, 1, 2) : permute(y, {2, 0, 1, 3}), 2));
}

}  // namespace spool::nn
