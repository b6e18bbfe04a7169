#pragma once

// What every family of rules includes.

#include <spool/onnx/detail/import/table.h>
#include <spool/ops/ops.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::onnx::importing {

/// Axes as the ops take them, from numbers within `largest_setting`.
inline std::vector<int> as_axes(const Integers& numbers) {
  return {numbers.begin(), numbers.end()};
}

/// The axes of x from `first` on.
std::vector<int> axes_from(int first, const Tensor& x);

/// The same for a list of axes that stands for all of them if it is empty. None is negative.
std::vector<int> axes_or_all(const Integers& listed, const Tensor& x);

/// A view of a list that broadcasts along this axis of x.
Tensor along(const Tensor& list, int axis, const Tensor& x);

/// What no element of the dtype lies below, or above.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

/// Refuse an input, or a list of settings, of another rank or length.
void require_rank(std::string_view what, const Tensor& x, int least, int most = max_rank);
void require_length(std::string_view what, size_t length, size_t wanted);

}  // namespace spool::detail::onnx::importing
