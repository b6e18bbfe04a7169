#pragma once

#include <spool/core/array.h>

#include <vector>

namespace spool::detail::kernels {

/// The inputs that one output pools along one axis. It is never empty.
struct PoolSpan {
  int64_t begin, end;
  int64_t divisor;  ///< for an average: the span's length, with the padding that it covers
};

/// Pools images of [batch, channels, height, width] down to one pixel for each row and column.
struct PoolGeometry {
  int64_t height, width;
  std::vector<PoolSpan> rows, columns;
  bool planar;  ///< whether the results lie row-major, or else channels-last
};

struct Maxima {
  Array values;
  Array winners;  ///< each value's row * width + column, in integers as wide as the values
};

/// The first of equal elements wins, and NaN beats all.
Maxima max_pool(const Array& x, const PoolGeometry& geometry);
/// Zeros in the input's shape, with each element of `y` added to its winner.
Array max_unpool(const Array& y, const Array& winners, const PoolGeometry& geometry);

Array average_pool(const Array& x, const PoolGeometry& geometry);
/// The transpose of average_pool: each element of `y` is shared out over its window.
Array average_unpool(const Array& y, const PoolGeometry& geometry);

}  // namespace spool::detail::kernels
