#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Functions of each element. All but relu give float32 for integers.

Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// Passes a NaN on. Its gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
Tensor silu(const Tensor& x);
/// log(1 + e^x), without overflow.
Tensor softplus(const Tensor& x);

}  // namespace spool
