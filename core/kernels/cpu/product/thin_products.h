#pragma once

// Products that are too thin or too small to repay packing. They run on the calling thread.

#include <spool/core/detail/float16.h>
#include <spool/core/kernels/cpu/product/product.h>

namespace spool::detail::kernels::cpu {

/// Whether a is one dense row, and b has dense rows or columns. So b is read once, in its order.
template <class T, class B>
bool is_one_row(const Product<T, B>& p) {
  return p.rows == 1 && p.a.column_stride == 1 && (p.b.row_stride == 1 || p.b.column_stride == 1);
}

/// An element's bits depend on a and on its column of b alone.
void multiply_one_row(const Product<float>& product);
void multiply_one_row(const Product<double>& product);
void multiply_one_row(const Product<float, Float16>& product);
void multiply_one_row(const Product<float, BFloat16>& product);

inline constexpr int64_t tiny_side = 8;

template <class T>
bool is_tiny(const Product<T>& product) {
  return std::max({product.rows, product.columns, product.depth}) <= tiny_side;
}

/// A count of products, and the elements from each of their matrices to the next.
struct ProductRun {
  int64_t count, out, a, b;
};

void multiply_tiny(const Product<float>& first, ProductRun run);
void multiply_tiny(const Product<double>& first, ProductRun run);

}  // namespace spool::detail::kernels::cpu
