#pragma once

#include <spool/ops/elementwise/operand.h>

namespace spool {

// Indices are integer tensors. One that is negative or past its axis is refused. Where an index
// repeats, gradients add, and so do the values of index_add and scatter_add.

/// The slices of x at a list of indices along an axis.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);

/// x, with values' slices added at a list of indices along an axis.
[[nodiscard]] Tensor index_add(const Tensor& x, int axis, const Tensor& indices,
                               const Tensor& values);

/// On axis 0, result[i][j] = x[indices[i][j]][j]. The indices have x's rank, are no larger than x
/// on the other axes, and give the result its shape.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);

/// x, with values[i][j] added at [indices[i][j]][j] for axis 0. The values have the indices' shape.
[[nodiscard]] Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices,
                                 const Tensor& values);

/// x, with values[i][j] put at [indices[i][j]][j] for axis 0. The values have the indices' shape,
/// or are one number. Where an index repeats, the last value stays, and only it gets a gradient.
[[nodiscard]] Tensor scatter(const Tensor& x, int axis, const Tensor& indices,
                             const Operand& values);

/// Writes `values`, broadcast and converted, into the target's slices at a list of indices along an
/// axis: in place and on the tape, like Tensor::assign. They may overlap the target, and where an
/// index repeats, the last slice stays.
void index_assign(Tensor target, int axis, const Tensor& indices, const Operand& values);

/// [...] to [..., classes]: 1 at each index, and 0 elsewhere.
Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype = DType::i64);

}  // namespace spool
