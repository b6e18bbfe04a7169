#pragma once

#include <spool/autograd/tensor.h>

#include <optional>

namespace spool {

struct AttentionOptions {
  bool causal = false;  ///< query i sees the keys 0 .. i only
  /// Boolean, true where a query may attend. It broadcasts to [..., queries, keys].
  Tensor mask = {};
  double dropout = 0;                ///< on the weights, whenever it is not 0
  std::optional<double> scale = {};  ///< on the scores; by default 1 / sqrt(features)
  /// With `causal`, the queries are the last of the keys' positions, as after a cache.
  bool from_end = false;
  /// Added to the scores, to which it broadcasts. It may require a gradient.
  Tensor bias = {};
};

/// softmax(scale * q k^T) v: [..., queries, features], [..., keys, features] and [..., keys,
/// outputs] give [..., queries, outputs], with the leading axes broadcast together. A query that
/// may see no key gives zeros, with zero gradient. Only `create_graph` and a bias make a scores
/// matrix. On axis -3, k and v may have fewer heads than q, if that count divides q's: query head h
/// then uses their head h / (q's count / theirs).
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {});

/// Attention within sequences, on [rows, heads, features] with LoDs: sequence i of q's last level
/// attends to sequence i of k's. k and v have one LoD, and the result has q's. k and v may have
/// fewer heads, as above. It refuses a mask and a bias.
Tensor sequence_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options);
Tensor sequence_attention(const Tensor& q, const Tensor& k, const Tensor& v, bool causal = false);

}  // namespace spool
