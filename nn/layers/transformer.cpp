#include <spool/nn/layers/transformer.h>
#include <spool/ops/binary.h>
#include <spool/ops/layers/dropout.h>

namespace spool::nn {
namespace {

using BlockOptions = TransformerEncoderLayerOptions;

MultiheadAttention block_attention(int64_t features, int64_t heads, const BlockOptions& options,
                                   bool causal) {
  return {features,
          heads,
          {.dropout = options.dropout,
           .bias = options.bias,
           .batch_first = options.batch_first,
           .causal = causal}};
}

LayerNorm block_norm(int64_t features, const BlockOptions& options) {
  return LayerNorm(features, {.eps = options.layer_norm_eps, .bias = options.bias});
}

// The two kinds of step that a block is made of.
struct BlockSteps {
  Tensor drop(const Tensor& x) const { return dropout(x, options.dropout, is_training); }

  Tensor residual(const Tensor& x, LayerNorm& norm, const auto& branch) const {
    return options.norm_first ? x + drop(branch(norm(x))) : norm(x + drop(branch(x)));
  }

  Tensor feed_forward(const Tensor& x, LayerNorm& norm, Linear& in, Linear& out) const {
    return residual(x, norm, [&](const Tensor& h) { return out(drop(options.activation(in(h)))); });
  }

  const BlockOptions& options;
  bool is_training;
};

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t features, int64_t heads,
                                                 TransformerEncoderLayerOptions options)
    : self_attn(add("self_attn", block_attention(features, heads, options, options.causal))),
      linear1(add("linear1", Linear(features, options.dim_feedforward, {.bias = options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, features, {.bias = options.bias}))),
      norm1(add("norm1", block_norm(features, options))),
      norm2(add("norm2", block_norm(features, options))),
      options_(std::move(options)) {
  if (!options_.activation) throw ValueError("TransformerEncoderLayer: the activation is empty");
}

Tensor TransformerEncoderLayer::forward(const Tensor& x, const Tensor& mask) {
  require_not_moved();
  const BlockSteps steps = {options_, is_training()};
  const Tensor y =
      steps.residual(x, norm1, [&](const Tensor& h) { return self_attn(h, h, h, mask); });
  return steps.feed_forward(y, norm2, linear1, linear2);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t features, int64_t heads,
                                                 TransformerDecoderLayerOptions options)
    : self_attn(add("self_attn", block_attention(features, heads, options, options.causal))),
      multihead_attn(add("multihead_attn", block_attention(features, heads, options, false))),
      linear1(add("linear1", Linear(features, options.dim_feedforward, {.bias = options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, features, {.bias = options.bias}))),
      norm1(add("norm1", block_norm(features, options))),
      norm2(add("norm2", block_norm(features, options))),
      norm3(add("norm3", block_norm(features, options))),
      options_(std::move(options)) {
  if (!options_.activation) throw ValueError("TransformerDecoderLayer: the activation is empty");
}

Tensor TransformerDecoderLayer::forward(const Tensor& x, const Tensor& memory, const Tensor& mask,
                                        const Tensor& memory_mask) {
  require_not_moved();
  const BlockSteps steps = {options_, is_training()};
  Tensor y = steps.residual(x, norm1, [&](const Tensor& h) { return self_attn(h, h, h, mask); });
  y = steps.residual(
      y, norm2, [&](const Tensor& h) { return multihead_attn(h, memory, memory, memory_mask); });
  return steps.feed_forward(y, norm3, linear1, linear2);
}

}  // namespace spool::nn
