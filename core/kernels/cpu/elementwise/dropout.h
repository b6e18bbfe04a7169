#pragma once

#include <spool/core/kernels/primitives/generate.h>

namespace spool::detail::kernels::cpu {

/// Writes the first `count` factors, `stride` elements apart. For float and double.
template <class T>
void write_factors(const DropoutFactors& factors, int64_t count, T* out, int64_t stride);

}  // namespace spool::detail::kernels::cpu
