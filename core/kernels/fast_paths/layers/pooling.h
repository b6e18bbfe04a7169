#pragma once

#include <spool/core/kernels/operands.h>

#include <algorithm>
#include <tuple>

namespace spool::detail::kernels {

/// The inputs that one output pools along one axis. It is never empty.
struct PoolSpan {
  int64_t begin, end;
  int64_t divisor;  ///< for an average: the span's length, with the padding that it covers
};

/// `count` windows along an axis of `size`. Without a kernel they adapt: each takes an even share
/// of the axis, rounded outwards.
struct PoolAxis {
  using OnlyWords = void;
  int64_t size = 1, count = 1, kernel = 0, stride = 0, padding = 0;

  /// Whether each window starts where the one before it ends.
  bool is_disjoint() const { return kernel == 0 ? size % count == 0 : kernel == stride; }

  PoolSpan operator[](int64_t index) const {
    if (kernel == 0) {
      const int64_t begin = index * size / count;
      const int64_t end = ((index + 1) * size + count - 1) / count;
      return {begin, end, end - begin};
    }
    const int64_t start = index * stride - padding;
    return {std::max<int64_t>(start, 0), std::min(start + kernel, size),
            std::min(kernel, size + padding - start)};
  }
};

/// For images of [batch, channels, rows, columns].
struct PoolGeometry {
  PoolAxis rows, columns;
  bool planar;  ///< whether the results lie row-major, or else channels-last

  friend auto attributes(const PoolGeometry& x) { return std::tie(x.rows, x.columns, x.planar); }
};

// The instructions take dense arrays of [images, height, width, channels], in which each channel of
// a planar image is an image itself. With winners they are about maxima, and without, averages.

/// images -> pooled, [winners]
struct Pooling {
  PoolAxis rows, columns;
};

/// pooled, [winners] -> images
struct Unpooling {
  PoolAxis rows, columns;
};

void decompose(const Pooling& instruction, Operands inputs, Operands outputs);
void decompose(const Unpooling& instruction, Operands inputs, Operands outputs);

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
