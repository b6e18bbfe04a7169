#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// a, b, [bias] -> out = bias + a b, or with `adds`, updates out += a b.
///
/// They are floating, and have elements. a is [..., m, k] and b [..., k, n], with any strides and
/// the leading axes of `out`, whose rows are dense. The bias is one dense row.
struct Matmul {
  bool adds;
};

/// [..., m, k] times [..., k, n], with the leading axes broadcast together. They have one dtype, or
/// one is float32 and the other has 16 bits. Transposed, sliced and broadcast operands are read
/// where they lie.
Array matmul(const Array& a, const Array& b);

/// A view with the last two axes swapped.
inline Array turned(const Array& x) { return x.transpose(x.rank() - 2, x.rank() - 1); }

/// total += a b for floating matrices, with the same bits as matmul() and a sum would give.
void add_matmul(const Array& total, const Array& a, const Array& b);

/// Matmul, for operands that may be empty or broadcast. `bias` may be null, and is with `adds`.
void matmul_into(const Array& out, const Array& a, const Array& b, const Array* bias,
                 bool adds = false);

}  // namespace spool::detail::kernels
