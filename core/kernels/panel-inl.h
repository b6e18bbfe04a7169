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

// Copies four rows of four elements, from dense rows to dense columns.
template <class T>
HWY_INLINE void turn_square(Matrix<T> to, Matrix<T> from) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::same_as<T, float>) {
    const hn::Full128<T> tag;
    std::array<hn::Vec<hn::Full128<T>>, 4> v = {
        hn::LoadU(tag, from.at(0)), hn::LoadU(tag, from.at(1)), hn::LoadU(tag, from.at(2)),
        hn::LoadU(tag, from.at(3))};
#pragma GCC unroll 2
    for (int round = 0; round < 2; ++round) {
      v = {hn::InterleaveLower(tag, v[0], v[2]), hn::InterleaveUpper(tag, v[0], v[2]),
           hn::InterleaveLower(tag, v[1], v[3]), hn::InterleaveUpper(tag, v[1], v[3])};
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) hn::StoreU(v[i], tag, to.data + i * to.column_stride);
    return;
  }
#endif
  for (int row = 0; row < 4; ++row) {
    for (int i = 0; i < 4; ++i) *to.at(row, i) = *from.at(row, i);
  }
}

template <class T>
HWY_NOINLINE void copy_matrix(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
  if (from.column_stride != 1 && from.row_stride == 1)
    return copy_matrix(to.transposed(), from.transposed(), columns, rows);
  // Vectors take a corner of this size, and the rest goes one element at a time.
  int64_t height = 0;
  int64_t width = 0;
  if (from.column_stride == 1 && to.column_stride == 1) {
    height = rows;
    width = columns - columns % lanes<T>;
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t i = 0; i < width; i += lanes<T>) store(load(from.at(row) + i), to.at(row) + i);
    }
  } else if (from.column_stride == 1 && to.row_stride == 1) {
    height = rows - rows % 4;
    width = columns - columns % 4;
    for (int64_t row = 0; row < height; row += 4) {
      for (int64_t i = 0; i < width; i += 4) turn_square(to.from(row, i), from.from(row, i));
    }
  }
  for (int64_t row = width == columns ? height : 0; row < rows; ++row) {
    for (int64_t i = row < height ? width : 0; i < columns; ++i) *to.at(row, i) = *from.at(row, i);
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
