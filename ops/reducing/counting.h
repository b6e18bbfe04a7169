#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// The shapes of these results depend on the values, so each reads a number on the host. None has a
// gradient.

/// int64 [count, rank]: the position of each element that is not zero, in row-major order.
Tensor nonzero(const Tensor& x);

/// int64 [largest + 1]: how often each number occurs in a list of integers. Refuses one below 0.
Tensor bincount(const Tensor& x);

struct Unique {
  Tensor values;   ///< the distinct elements, sorted; each NaN is distinct
  Tensor inverse;  ///< int64, in x's shape: values[inverse] is x
  Tensor counts;   ///< int64: how often each value occurs
};
Unique unique(const Tensor& x);

}  // namespace spool
