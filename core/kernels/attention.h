#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/dropout.h>

#include <optional>
#include <span>
#include <vector>

namespace spool::detail::kernels {

/// Some rows of queries, and the rows of keys and values that they attend to.
struct AttentionSpan {
  int64_t first_query, queries;
  int64_t first_key, keys;
};

/// softmax(scale q k^T) v, for each span of each matrix. The arrays have one floating dtype, the
/// same leading axes, and any strides.
struct AttentionProblem {
  Array q;                    ///< [..., queries, features]
  Array k;                    ///< [..., keys, features]
  Array v;                    ///< [..., keys, outputs]
  std::optional<Array> mask;  ///< [..., queries, keys], true where a query may attend
  bool causal;
  double scale;
  std::span<const AttentionSpan> spans;  ///< together they cover each row once
  /// For the weights, numbered span by span, and row-major as [..., queries, keys] within each.
  std::optional<DropoutFactors> dropout;
};

// Both hold the scores of only a few queries at a time. Results are in their inputs' memory order.

Array attention(const AttentionProblem& problem);

struct AttentionGradients {
  Array q, k, v;
};

/// Works the weights out again, so it needs nothing from the forward pass.
AttentionGradients attention_backward(const AttentionProblem& problem, const Array& grad);

}  // namespace spool::detail::kernels
