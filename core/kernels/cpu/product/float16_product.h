#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels::cpu {

/// A Matmul of float32 matrices, but for b, which has 16 bits. It is widened a piece at a time.
void multiply_by_16_bits(const Array& out, const Array& a, const Array& b, const float* bias,
                         bool adds);

}  // namespace spool::detail::kernels::cpu
