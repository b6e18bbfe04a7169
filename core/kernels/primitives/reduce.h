#pragma once

#include <spool/core/kernels/operands.h>
#include <spool/core/kernels/primitives/formula.h>

#include <limits>

namespace spool::detail::kernels {

/// `dot` sums the products of two inputs, and `chain` their Formula::chain. The others take one.
enum class Reducer : uint8_t { sum, dot, chain, product, max, min };

constexpr bool sums_products(Reducer how) { return how == Reducer::dot || how == Reducer::chain; }
constexpr Formula product_in(Reducer how) {
  return how == Reducer::dot ? Formula::multiply : Formula::chain;
}

/// The result over no elements.
template <class T>
constexpr T identity(Reducer reducer) {
  using Limits = std::numeric_limits<T>;
  switch (reducer) {
    case Reducer::product: return 1;
    case Reducer::min: return Limits::has_infinity ? Limits::infinity() : Limits::max();
    case Reducer::max:
      if constexpr (Limits::has_infinity) return -Limits::infinity();
      return Limits::lowest();
    default: return 0;
  }
}

/// a, [b], broadcast to `shape` -> out, of the same rank, with size 1 on the reduced axes. It is
/// dense in `order`, the inputs' own.
///
/// Long sums are cut into blocks by their sizes alone, and the blocks' totals are summed in the
/// same way. So the rounding error stays small, and the bits do not depend on the threads.
struct Reduce {
  Reducer reducer;
  Shape shape;
  AxisOrder order;
};

/// x -> the first index along `axis` of the largest or smallest element, where NaN beats all.
struct ArgReduce {
  Reducer max_or_min;
  int axis;
};

/// x -> out, both row-major. Row i of `out` reduces the rows of x from offsets[i] up to
/// offsets[i + 1], which are segment i. An empty one gives the reducer's identity.
struct SegmentReduce {
  Reducer reducer;
  std::span<const int64_t> offsets;
};

/// Reduces `x` to `shape`, which broadcasts to x's shape, in x's dtype and memory order.
Array reduce(Reducer reducer, const Array& x, const Shape& shape);
/// `a * b`, broadcast together and summed to `shape`, in one pass and without the product.
Array multiply_and_sum(const Array& a, const Array& b, const Shape& shape,
                       Reducer how = Reducer::dot);
/// The mean over the axes on which `shape` is 1, also where the plain sum would overflow. Where it
/// is a part of a mean of `count` elements, those are the divisor.
Array mean_in_range(const Array& x, const Shape& shape, int64_t count);
Array find_extreme(Reducer max_or_min, const Array& x, int axis);
Array reduce_segments(Reducer reducer, const Array& x, std::span<const int64_t> offsets);

}  // namespace spool::detail::kernels
