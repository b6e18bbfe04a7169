#pragma once

#include <spool/nn/layers/attention.h>
#include <spool/nn/layers/linear.h>
#include <spool/nn/layers/normalization.h>
#include <spool/ops/elementwise/activations.h>

#include <functional>

namespace spool::nn {

struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;  ///< on the attention weights, the hidden layer and both branches
  std::function<Tensor(const Tensor&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;  ///< dense inputs are [batch, time, features]
  bool norm_first = false;   ///< each norm comes before its branch, not after the sum
  bool bias = true;
  bool causal = false;  ///< step i sees the steps 0 .. i only, as in a GPT
};

/// A transformer block: self-attention and then a two-layer network, each added to its input and
/// with a layer norm. It takes the inputs and the mask that MultiheadAttention takes.
class TransformerEncoderLayer : public Layer {
 public:
  TransformerEncoderLayer(int64_t features, int64_t heads,
                          TransformerEncoderLayerOptions options = {});

  Tensor forward(const Tensor& x) override { return forward(x, {}); }
  Tensor forward(const Tensor& x, const Tensor& mask);

  using Layer::operator();
  Tensor operator()(const Tensor& x, const Tensor& mask) {
    return call_with_hooks(x, [&](const Tensor& input) { return forward(input, mask); });
  }

  MultiheadAttention& self_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;

 private:
  TransformerEncoderLayerOptions options_;
};

using TransformerDecoderLayerOptions = TransformerEncoderLayerOptions;

/// The same block, with attention to an encoder's `memory` after the self-attention. `causal` and
/// `mask` are for the self-attention, and `memory_mask` for the other. A ragged x needs a ragged
/// memory of as many sequences.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(int64_t features, int64_t heads,
                          TransformerDecoderLayerOptions options = {});

  Tensor forward(const Tensor& x, const Tensor& memory, const Tensor& mask = {},
                 const Tensor& memory_mask = {});
  Tensor operator()(const Tensor& x, const Tensor& memory, const Tensor& mask = {},
                    const Tensor& memory_mask = {}) {
    return call_with_hooks(
        x, [&](const Tensor& input) { return forward(input, memory, mask, memory_mask); });
  }

  MultiheadAttention& self_attn;
  MultiheadAttention& multihead_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  LayerNorm& norm3;

 private:
  TransformerDecoderLayerOptions options_;
};

}  // namespace spool::nn
