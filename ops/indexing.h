#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Indices are integer tensors. One that is negative or past its axis is refused. Where an index
// repeats, its values and gradients add.

/// The slices of x at a list of indices along an axis.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);

/// x, with values' slices added at a list of indices along an axis.
Tensor index_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);

/// On axis 0, result[i][j] = x[indices[i][j]][j]. The indices have x's rank, are no larger than x
/// on the other axes, and give the result its shape.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);

/// x, with values[i][j] added at [indices[i][j]][j] for axis 0. The values have the indices' shape.
Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values);

}  // namespace spool
