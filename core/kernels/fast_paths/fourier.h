#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// The discrete Fourier transform along the last axis, times `scale`. All are floating and
/// row-major. The operands choose among three forms:
///
///     real, imag -> real, imag   bin k is the sum of z[j] e^(-2 pi i j k / n)
///     x -> real, imag            the first bins of the same, and no more than n / 2 + 1
///     real, imag -> x            the transpose of that
///
/// With `doubles`, a bin of the last two forms counts twice if it has a mirror image.
struct Fourier {
  double scale = 1;
  bool doubles = false;
};
void decompose(const Fourier& instruction, Operands inputs, Operands outputs);

/// The longest transform that decompose() does not cut into shorter ones.
inline constexpr int64_t longest_plain_fourier = 64;

}  // namespace spool::detail::kernels
