#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// [..., m, k] times [..., k, n], of one dtype, with the leading axes broadcast together.
/// Transposed, sliced and broadcast operands are read where they lie.
Array matmul(const Array& a, const Array& b);

/// out += a times b, for float32 and float64. `out` has the product's shape, and dense rows.
void add_matmul(const Array& out, const Array& a, const Array& b);

}  // namespace spool::detail::kernels
