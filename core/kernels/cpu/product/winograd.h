#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels::cpu {

// Winograd's form of a 3x3 convolution with no stride, dilation or groups. It makes 2x2 outputs
// from 4x4 inputs with 16 products for each pair of channels, where the plain sum takes 36.
//
// Images are row-major, as [batch, rows, columns, channels]. Weights are [3, 3, in, out].

struct Padding {
  int64_t top, left;
};

/// Whether there are channels and pixels enough to repay its transforms.
bool suits_winograd(int64_t in, int64_t out, int64_t pixels);

/// Fills y. The bias is dense, or null.
void convolve_by_winograd(const Array& y, const Array& x, const Array& w, const Array* bias,
                          Padding padding);

/// The weight's gradient, where y is the output's. A tap that meets only zeros gets exactly 0.
/// There is none where that takes too many plain sums, or where a value is not finite.
std::optional<Array> correlate_by_winograd(const Array& x, const Array& y, Padding padding);

}  // namespace spool::detail::kernels::cpu
