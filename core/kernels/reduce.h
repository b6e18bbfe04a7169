#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/reducer.h>

namespace spool::detail::kernels {

/// Reduces `x` to `shape`, which broadcasts to x's shape, in x's dtype and memory order.
///
/// Long sums are cut into blocks by their sizes alone, and the blocks' totals are summed in the
/// same way. So the rounding error stays small, and the bits do not depend on the threads.
Array reduce(Reducer reducer, const Array& x, const Shape& shape);

/// `a * b`, broadcast together and summed to `shape`, in one pass and without the product.
Array multiply_and_sum(const Array& a, const Array& b, const Shape& shape);

/// The first index along `axis` of the largest or smallest element, where NaN beats all.
Array find_extreme(Reducer max_or_min, const Array& x, int axis);

}  // namespace spool::detail::kernels
