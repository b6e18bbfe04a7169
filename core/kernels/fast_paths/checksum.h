#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// words, a row-major list of int32 or uint8 -> the sum of word i times base^i, as an int64 that
/// wraps around.
struct Checksum {
  static constexpr int64_t base = 0x5851F42D4C957F2D;
};
void decompose(const Checksum& instruction, Operands inputs, Operands outputs);

/// A number of rank 0 that depends on each bit of x, and on its place.
Array checksum(const Array& x);

}  // namespace spool::detail::kernels
