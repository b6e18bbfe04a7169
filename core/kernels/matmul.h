#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// [..., m, k] times [..., k, n], of one dtype, with the leading axes broadcast together.
/// Transposed, sliced and broadcast operands are read where they lie.
Array matmul(const Array& a, const Array& b);

/// total += a b for floating matrices, with the same bits as matmul() and a sum would give.
void add_matmul(const Array& total, const Array& a, const Array& b);

/// out = bias + a b, or with `adds`, out += a b, for float32 and float64. `out` has the
/// product's shape, and dense rows. `bias` is one dense row, and null with `adds`.
void matmul_into(const Array& out, const Array& a, const Array& b, const Array* bias,
                 bool adds = false);

}  // namespace spool::detail::kernels
