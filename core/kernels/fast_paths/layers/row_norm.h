#pragma once

#include <spool/core/kernels/operands.h>

#include <array>

namespace spool::detail::kernels {

// Layer and RMS norm. x is [rows, n], the weight and the bias are [n], and all are row-major and of
// one floating dtype.
//
// The statistics are [rows, 3]: a row's mean as it was summed, what rounding left over of it, and
// the scale. Taking the first two off one after the other keeps the deviations exact where the mean
// is far larger than they are.

/// x, weight, bias -> y, statistics. Each row, less its mean if `centred`, over the root of its
/// mean square plus eps; then scaled and shifted.
struct RowNorm {
  bool centred;
  double eps;
};

/// grad, x, weight, statistics -> the gradients of x, the weight and the bias.
struct RowNormBackward {
  bool centred;
};

void decompose(const RowNorm& instruction, Operands inputs, Operands outputs);
void decompose(const RowNormBackward& instruction, Operands inputs, Operands outputs);

std::array<Array, 2> row_norm(const Array& x, const Array& weight, const Array& bias, bool centred,
                              double eps);
std::array<Array, 3> row_norm_backward(const Array& grad, const Array& x, const Array& weight,
                                       const Array& statistics, bool centred);

}  // namespace spool::detail::kernels
