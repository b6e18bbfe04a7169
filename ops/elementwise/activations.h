#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

// Functions of each element. All but relu give float32 for integers.

Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// Passes a NaN on. Its gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
/// leaky_relu with slopes to learn: one for all of x, or one for each channel on axis 1.
Tensor prelu(const Tensor& x, const Tensor& slope);
Tensor elu(const Tensor& x, double alpha = 1);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// The approximation with tanh, on which GPT-2 was trained.
Tensor gelu_tanh(const Tensor& x);
Tensor silu(const Tensor& x);
/// log(1 + e^x), without overflow.
Tensor softplus(const Tensor& x);
/// log(sigmoid(x)), without underflow.
Tensor log_sigmoid(const Tensor& x);
/// clamp(x / 6 + 1 / 2, 0, 1)
Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x)
Tensor hardswish(const Tensor& x);

}  // namespace spool
