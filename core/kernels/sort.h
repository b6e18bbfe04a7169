#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// The int64 indices along `axis` of the first `count` elements in sorted order. Equal elements
/// keep their order, and NaN is the largest.
Array sorted_indices(const Array& x, int axis, int64_t count, bool descending);

/// For each of `points`, the int64 count of elements in its row of `sorted` that are no larger.
/// Both are float64, and their shapes differ on the last axis alone.
Array count_up_to(const Array& sorted, const Array& points);

}  // namespace spool::detail::kernels
