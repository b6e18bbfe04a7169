#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

namespace spool::detail::kernels::cpu {

/// Part of a row as dense elements: in place, or where the row is one element, as copies of that.
template <class T>
class DenseStretch {
 public:
  static constexpr int64_t longest = 256;

  DenseStretch(const Plane& plane, int64_t row, int64_t columns)
      : start_(plane.row<T>(row)), is_constant_(plane.column_stride == 0) {
    if (is_constant_) std::fill_n(copies_.begin(), std::min(columns, longest), *start_);
  }
  const T* from(int64_t column) const { return is_constant_ ? copies_.data() : start_ + column; }

 private:
  const T* start_;
  bool is_constant_;
  std::array<T, longest> copies_;
};

/// Applies `function` to a slab one element at a time, for the work that has no vector kernel:
/// integers, comparisons and casts. It takes any strides. `function` may be given copies.
template <class Out, class... In>
void plain_slab(const Slab& slab, const auto& function) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    const auto [rows, columns, planes] = slab;
    // A loop that the compiler can vectorize.
    const auto run_dense = [&](Out* out, int64_t count, const In*... in) {
      for (int64_t i = 0; i < count; ++i) out[i] = function(in[i]...);
    };
    const auto run_row = [&](Out* out, int64_t count, const DenseStretch<In>&... in) {
      constexpr int64_t step = DenseStretch<Out>::longest;
      for (int64_t i = 0; i < count; i += step)
        run_dense(out + i, std::min(step, count - i), in.from(i)...);
    };
    const bool dense =
        columns >= 16 && planes[0].column_stride == 1 &&
        ((planes[I + 1].column_stride == 1 || planes[I + 1].column_stride == 0) && ...);
    for (int64_t row = 0; row < rows; ++row) {
      Out* out = planes[0].template row<Out>(row);
      if (dense) {
        run_row(out, columns, DenseStretch<In>(planes[I + 1], row, columns)...);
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
