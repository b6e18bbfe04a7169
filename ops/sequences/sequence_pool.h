#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// How rows become one. `sqrt` is the sum over the root of their count. `max` gives its gradient to
/// the first of equal rows.
enum class Pool : uint8_t { sum, mean, sqrt, max, first, last };

/// One row for each sequence of x's last level, and zeros for an empty one. The result keeps the
/// other levels. Integers sum to int64, and their `mean` and `sqrt` are float32.
Tensor sequence_pool(const Tensor& x, Pool pool);

/// Row i of the `count` pools the rows of x whose id is i, in their order. The ids are a list of
/// integers, one for each row, and need not be sorted. The result has no LoD.
Tensor segment_pool(const Tensor& x, const Tensor& ids, int64_t count, Pool pool);

/// The softmax down each column of each sequence of the last level. The result has x's LoD.
Tensor sequence_softmax(const Tensor& x);

/// The same among the rows that have one id, as for the edges that reach each node of a graph.
Tensor segment_softmax(const Tensor& x, const Tensor& ids, int64_t count);

}  // namespace spool
