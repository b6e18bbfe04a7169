#pragma once

#include <spool/autograd/inputs.h>
#include <spool/nn/layers/linear.h>

#include <optional>
#include <vector>

namespace spool::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< on the attention weights, in training mode
  bool bias = true;
  std::optional<int64_t> kdim = {};  ///< the keys' features, where they are not the queries'
  std::optional<int64_t> vdim = {};  ///< the same for the values
  bool batch_first = false;          ///< dense inputs are [batch, time, features]
  bool causal = false;               ///< step i sees the steps 0 .. i only
};

/// Attention in several heads, between linear projections. Inputs are [time, batch, features], or
/// [rows, features] with a LoD (refused without). The result has the query's shape and LoD.
///
/// Dense inputs may have a boolean mask that broadcasts to [batch, heads, queries, keys]. As in
/// attention(), and unlike in PyTorch's module, it is true where a query may attend.
class MultiheadAttention : public Layer {
 public:
  MultiheadAttention(int64_t features, int64_t heads, MultiheadAttentionOptions options = {});

  /// Self-attention.
  Tensor forward(const Tensor& x) override { return forward(x, x, x); }
  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const Tensor& mask = {});

  using Layer::operator();
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const Tensor& mask = {});

  /// [3 * features, features]. Where kdim or vdim differs, the three below stand in for it.
  Tensor in_proj_weight;
  Tensor q_proj_weight, k_proj_weight, v_proj_weight;
  Tensor in_proj_bias;  ///< [3 * features], or undefined
  Linear& out_proj;

 private:
  void check(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Inputs project(const Tensor& query, const Tensor& key, const Tensor& value) const;

  detail::Members public_tensors() override {
    return {{"in_proj_weight", &in_proj_weight},
            {"q_proj_weight", &q_proj_weight},
            {"k_proj_weight", &k_proj_weight},
            {"v_proj_weight", &v_proj_weight},
            {"in_proj_bias", &in_proj_bias}};
  }

  int64_t features_, heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace spool::nn
