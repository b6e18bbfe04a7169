#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// The running sums along an axis. Integers and booleans give int64.
Tensor cumsum(const Tensor& x, int axis);
/// The running products likewise. Their gradient is right at zeros too.
Tensor cumprod(const Tensor& x, int axis);
/// Each element less the one before it, so the axis has one fewer.
Tensor diff(const Tensor& x, int axis = -1);

}  // namespace spool
