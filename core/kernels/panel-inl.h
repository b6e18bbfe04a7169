// Small matrices, and their products in registers. Highway includes this once for each instruction
// set.
#if defined(SPOOL_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_PANEL_INL_H
#undef SPOOL_PANEL_INL_H
#else
#define SPOOL_PANEL_INL_H
#endif

#include <spool/core/array.h>
#include <spool/core/kernels/simd-inl.h>

#include <algorithm>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::HWY_NAMESPACE {

/// The columns that a product works on at once: two vectors.
template <class T>
inline constexpr int64_t panel_width = 2 * lanes<T>;

/// Long sums are taken in blocks of this many terms, for the cache and for the rounding error.
inline constexpr int64_t sum_block = 64;

/// Strided elements whose sizes the user knows.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  /// Number `index` of the matrices in the last two axes of an array.
  static Matrix of(const Array& array, int64_t index = 0) {
    if (array.numel() == 0) return {array.data<T>(), 0, 0};
    T* start = array.data<T>();
    for (int axis = array.rank() - 2; axis-- > 0; index /= array.size(axis))
      start += index % array.size(axis) * array.stride(axis);
    return {start, array.stride(array.rank() - 2), array.stride(array.rank() - 1)};
  }

  T* at(int64_t row, int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column = 0) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

template <class T>
HWY_NOINLINE void copy_matrix(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
  const bool dense = to.column_stride == 1 && from.column_stride == 1;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t i = 0;
    for (; dense && i + lanes<T> <= columns; i += lanes<T>)
      store(load(from.at(row) + i), to.at(row) + i);
#pragma GCC unroll 4
    for (; i < columns; ++i) *to.at(row, i) = *from.at(row, i);
  }
}

// The given rows of one panel, which stay in registers all through the sum.
template <class T, size_t... Rows>
HWY_INLINE void multiply_rows(Matrix<T> out, Matrix<T> a, Matrix<T> b, int64_t depth, bool add,
                              std::index_sequence<Rows...> /*rows*/) {
  std::array left = {(static_cast<void>(Rows), hn::Zero(Tag<T>()))...};
  std::array right = left;
  for (int64_t i = 0; i < depth; ++i) {
    const Vector<T> b_left = load(b.at(i));
    const Vector<T> b_right = load(b.at(i) + lanes<T>);
    const std::array factors = {hn::Set(Tag<T>(), *a.at(Rows, i))...};
    ((left[Rows] = hn::MulAdd(factors[Rows], b_left, left[Rows]),
      right[Rows] = hn::MulAdd(factors[Rows], b_right, right[Rows])),
     ...);
  }
  if (add) {
    ((left[Rows] = left[Rows] + load(out.at(Rows)),
      right[Rows] = right[Rows] + load(out.at(Rows) + lanes<T>)),
     ...);
  }
  ((store(left[Rows], out.at(Rows)), store(right[Rows], out.at(Rows) + lanes<T>)), ...);
}

/// out = a times b, or with `add`, out += a times b. `a` is [rows, depth] with any strides. `b` and
/// `out` have dense rows, of which one panel's width is used.
template <class T>
HWY_NOINLINE void multiply_panel(Matrix<T> out, Matrix<T> a, Matrix<T> b, int64_t rows,
                                 int64_t depth, bool add = false) {
  for (int64_t start = 0; start == 0 || start < depth; start += sum_block, add = true) {
    const int64_t count = std::min(sum_block, depth - start);
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) {
      multiply_rows(out.from(row), a.from(row, start), b.from(start), count, add,
                    std::make_index_sequence<4>());
    }
    for (; row < rows; ++row) {
      multiply_rows(out.from(row), a.from(row, start), b.from(start), count, add,
                    std::make_index_sequence<1>());
    }
  }
}

}  // namespace spool::detail::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
