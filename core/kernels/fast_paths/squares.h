#pragma once

#include <spool/core/kernels/operands.h>

#include <array>

namespace spool::detail::kernels {

/// x -> the sums of the squares of x / unit, and the units. Both have x's rank, and broadcast to
/// it; the units broadcast to the sums too.
///
/// Squares overflow and underflow long before their sum's root does. A unit is a power of two that
/// keeps them in range, and is 1 for all usual values. Squares far below `eps` need no care.
struct Squares {
  double eps;
};

void decompose(const Squares& instruction, Operands inputs, Operands outputs);

/// A sum of squares needs no unit between `least` and `most`. Beyond, it gets `unit` or its
/// inverse.
struct SquaresRange {
  double least, most, unit;

  static SquaresRange of(DType dtype) {
    return dtype == DType::f32 ? SquaresRange{0x1p-80, 0x1p100, 0x1p88}
                               : SquaresRange{0x1p-900, 0x1p900, 0x1p600};
  }
};

/// The sums and the units, in these two shapes.
std::array<Array, 2> sum_squares(const Array& x, const Shape& sums, const Shape& units,
                                 double eps = 0);

}  // namespace spool::detail::kernels
