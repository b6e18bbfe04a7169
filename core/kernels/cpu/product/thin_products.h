#pragma once

// Products that are too thin or too small to repay packing. They run on the calling thread.

#include <spool/core/kernels/cpu/product/product.h>

namespace spool::detail::kernels::cpu {

/// For a result of one row or one column, where a's rows and b's columns are dense. An element's
/// bits depend on those two alone.
void multiply_dots(const Product<float>& product);
void multiply_dots(const Product<double>& product);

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
