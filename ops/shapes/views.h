#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/axes.h>

#include <vector>

namespace spool {

// These share x's elements. Negative axes and indices count from the end.

/// One size may be -1, and is then worked out. It copies where strides cannot express the result.
[[nodiscard]] Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first_axis` through `last_axis` into one.
[[nodiscard]] Tensor flatten(const Tensor& x, int first_axis = 0, int last_axis = -1);
/// The reverse: splits an axis into these sizes, of which one may be -1.
[[nodiscard]] Tensor unflatten(const Tensor& x, int axis, const Shape& sizes);
/// Removes axes of size 1, and refuses any other.
[[nodiscard]] Tensor squeeze(const Tensor& x, const Axes& axes);
/// Removes all axes of size 1, and so also a batch of one.
[[nodiscard]] Tensor squeeze(const Tensor& x);

/// Axis i of the result is axis order[i] of x.
[[nodiscard]] Tensor permute(const Tensor& x, const Axes& order);
[[nodiscard]] Tensor transpose(const Tensor& x, int first, int second);
/// Of a matrix, and of nothing else.
[[nodiscard]] Tensor transpose(const Tensor& x);

/// Python's x[start:stop:step] on one axis: the bounds are clipped, and the step is positive.
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step = 1);
/// One index of an axis, without the axis.
Tensor select(const Tensor& x, int axis, int64_t index);

/// Reverses the axes. Unlike the others, it copies.
[[nodiscard]] Tensor flip(const Tensor& x, const Axes& axes);

}  // namespace spool
