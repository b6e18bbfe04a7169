#pragma once

#include <spool/core/array.h>
#include <spool/core/kernels/cpu/product/matrix.h>

#include <algorithm>

namespace spool::detail::kernels::cpu {

class Finisher;

/// A long sum is taken in blocks of this many terms, for the cache and for the rounding error.
inline constexpr int64_t block_depth = 256;

/// out = bias + a b, or with `adds`, out += a b. No size is 0, and `out` has dense rows.
template <class T, class B = T>
struct Product {
  int64_t rows, columns, depth;
  Matrix<T> out, a;
  Matrix<B> b;
  const T* bias = nullptr;  ///< one dense row, or none
  bool adds = false;
  /// If not 0, `b` is the first of the panels from pack_panels(), and the others follow so far
  /// apart.
  int64_t panel_stride = 0;
  const Finisher* finisher = nullptr;  ///< multiply_in_registers() hands it each finished strip

  /// Some rows and columns of the result. With packed panels, the columns start with a panel.
  Product part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
    Product piece = *this;
    piece.rows = std::min(row_count, rows - row);
    piece.columns = std::min(column_count, columns - column);
    piece.out = out.from(row, column);
    piece.a = a.from(row);
    if (column > 0)
      piece.b.data +=
          panel_stride ? column / b.row_stride * panel_stride : column * b.column_stride;
    if (bias) piece.bias += column;
    return piece;
  }
};

/// A KernelCall of a product has the planes out, a, b and the bias, which may be null. Its `more`
/// is null unless it adds.
template <class T>
Product<T> product_of_call(const Slab& slab) {
  const auto& call = static_cast<const KernelCall&>(slab);
  const auto matrix = [&](size_t i) {
    const Plane plane = slab.plane(i);
    return Matrix<T>{plane.row<T>(0), plane.row_stride, plane.column_stride};
  };
  return {slab.rows, slab.columns, call.depth,     matrix(0),
          matrix(1), matrix(2),    matrix(3).data, call.more != nullptr};
}

/// Whether a is one dense row, and b has dense rows or columns. So b is read once, in its order.
template <class T, class B>
bool is_one_row(const Product<T, B>& p) {
  return p.rows == 1 && p.a.column_stride == 1 && (p.b.row_stride == 1 || p.b.column_stride == 1);
}

inline constexpr int64_t tiny_side = 8;

template <class T>
bool is_tiny(const Product<T>& product) {
  return std::max({product.rows, product.columns, product.depth}) <= tiny_side;
}

/// A count of products, and the elements from each of their matrices to the next.
struct ProductRun {
  int64_t count, out, a, b;
};

/// The rows and columns of zeros before an image.
struct Padding {
  int64_t top, left;
};

/// A Matmul of float32 matrices, but for b, which has 16 bits. It is widened a piece at a time.
void multiply_by_16_bits(const Array& out, const Array& a, const Array& b, const float* bias,
                         bool adds);

}  // namespace spool::detail::kernels::cpu
