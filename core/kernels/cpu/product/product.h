#pragma once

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

/// In register blocks, on the calling thread. An element's bits depend on its row of `a` and its
/// column of `b` alone, so a product may be cut into parts in any way.
void multiply_in_registers(const Product<float>& product);
void multiply_in_registers(const Product<double>& product);

/// The columns of the widest register block, on the instruction set in use; 0 without vectors.
int64_t panel_columns(DType dtype);

/// [k, n] as [panels, k, width], for the right side of many small products, such as a recurrence's
/// weight. Each of them would otherwise pack it anew. A replayed program keeps them.
Array pack_panels(const Array& matrix);

}  // namespace spool::detail::kernels::cpu
