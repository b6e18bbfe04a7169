#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/tile.h>

#include <limits>

namespace spool::detail::kernels {

/// `dot` sums the products of two inputs. The others take one input.
enum class Reducer : uint8_t { sum, dot, product, max, min };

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

/// Combines a tile's inputs into the values that its output already has. For float32 and float64,
/// on the instruction set in use. It takes what feed() gives.
TileKernel vector_kernel(Reducer reducer, DType dtype);

}  // namespace spool::detail::kernels
