#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// x -> the int64 indices of each row's first elements in sorted order, as many as the output is
/// wide. Both are row-major. Equal elements keep their order, and NaN is the largest.
struct Sort {
  bool descending;
};

/// sorted, points -> for each point, the int64 count of elements in its row of `sorted` that are
/// smaller, or `with_equal` no larger. NaN is the largest. All are row-major. The inputs have one
/// dtype, and differ on the last axis alone.
struct Search {
  bool with_equal;
};

Array sorted_indices(const Array& x, int axis, int64_t count, bool descending);
Array count_up_to(const Array& sorted, const Array& points, bool with_equal = true);

}  // namespace spool::detail::kernels
