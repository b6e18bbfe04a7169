#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

// Layer and RMS norm. x is [rows, n], the weight and the bias are [n], and all are row-major and of
// one floating dtype.

struct RowNorm {
  Array y;
  Array statistics;  ///< a few numbers for each row, which the backward needs
};

/// Each row, less its mean if `centred`, over the root of its mean square plus eps; then scaled and
/// shifted.
RowNorm row_norm(const Array& x, const Array& weight, const Array& bias, bool centred, double eps);

struct RowNormGradients {
  Array x, weight, bias;
};

RowNormGradients row_norm_backward(const Array& grad, const Array& x, const Array& weight,
                                   const Array& statistics, bool centred);

}  // namespace spool::detail::kernels
