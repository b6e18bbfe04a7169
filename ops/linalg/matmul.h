#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// [..., m, k] times [..., k, n], with the leading axes broadcast together. A vector is a row on
/// the left and a column on the right, and leaves no axis in the result.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x times the transposed weight, plus the bias: [..., in] with [out, in] and [out] gives [...,
/// out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace spool
