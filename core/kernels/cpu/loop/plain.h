#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>

#include <type_traits>
#include <utility>

namespace spool::detail::kernels::cpu {

/// Applies `function` to a slab one element at a time, for the work that has no vector kernel:
/// integers, comparisons and casts. It takes any strides.
template <class Out, class... In>
void plain_slab(const Slab& slab, const auto& function) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    const auto [rows, columns, planes] = slab;
    const bool dense = planes[0].column_stride == 1 && ((planes[I + 1].column_stride == 1) && ...);
    for (int64_t row = 0; row < rows; ++row) {
      Out* out = planes[0].template row<Out>(row);
      if (dense) {  // apart, so that the compiler can vectorize it
        for (int64_t i = 0; i < columns; ++i)
          out[i] = function(planes[I + 1].template row<In>(row)[i]...);
      } else {
        for (int64_t i = 0; i < columns; ++i) {
          out[i * planes[0].column_stride] = function(planes[I + 1].template at<In>(row, i)...);
        }
      }
    }
  }(std::index_sequence_for<In...>());
}

/// Integer arithmetic that wraps around instead of overflowing. On bool, + is or and * is and.
template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

template <class T>
T wrapping_subtract(T a, T b) {
  return static_cast<T>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

template <class T>
T wrapping_multiply(T a, T b) {
  const uint64_t product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  return static_cast<T>(product);
}

}  // namespace spool::detail::kernels::cpu
