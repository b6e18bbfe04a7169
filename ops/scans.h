#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// The running sums along an axis. Integers and booleans give int64.
Tensor cumsum(const Tensor& x, int axis);

}  // namespace spool
