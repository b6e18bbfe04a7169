#include <spool/nn/transformer.h>
#include <spool/ops/binary.h>
#include <spool/ops/dropout.h>

namespace spool::nn {

TransformerEncoderLayer::TransformerEncoderLayer(int64_t features, int64_t heads,
                                                 TransformerEncoderLayerOptions options)
    : self_attn(add("self_attn", MultiheadAttention(features, heads,
                                                    {.dropout = options.dropout,
                                                     .bias = options.bias,
                                                     .batch_first = options.batch_first,
                                                     .causal = options.causal}))),
      linear1(add("linear1", Linear(features, options.dim_feedforward, {.bias = options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, features, {.bias = options.bias}))),
      norm1(
          add("norm1", LayerNorm(features, {.eps = options.layer_norm_eps, .bias = options.bias}))),
      norm2(
          add("norm2", LayerNorm(features, {.eps = options.layer_norm_eps, .bias = options.bias}))),
      options_(std::move(options)) {
  if (!options_.activation) throw ValueError("TransformerEncoderLayer: the activation is empty");
}

Tensor TransformerEncoderLayer::forward(const Tensor& x, const Tensor& mask) {
  require_not_moved();
  const auto drop = [&](const Tensor& h) { return dropout(h, options_.dropout, is_training()); };
  const auto attend = [&](const Tensor& h) { return drop(self_attn(h, h, h, mask)); };
  const auto feed_forward = [&](const Tensor& h) {
    return drop(linear2(drop(options_.activation(linear1(h)))));
  };
  if (options_.norm_first) {
    const Tensor h = x + attend(norm1(x));
    return h + feed_forward(norm2(h));
  }
  const Tensor h = norm1(x + attend(x));
  return norm2(h + feed_forward(h));
}

}  // namespace spool::nn
