#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/tile.h>

namespace spool::detail::kernels {

/// The elementwise functions. A new one takes a name here and a definition in formulas.cpp.
enum class Formula : uint8_t {
  // (x)
  negate,
  abs,
  sign,
  floor,
  ceil,
  round,
  exp,
  expm1,
  log,
  log1p,
  sqrt,
  rsqrt,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  relu,
  gelu,
  silu,
  softplus,
  // (a, b)
  add,
  subtract,
  multiply,
  divide,
  pow,
  atan2,
  maximum,
  minimum,
  // The arguments of the others are in formulas.cpp.
  elu,
  leaky_relu,
  clamp,
  add_product,
  tanh_backward,
  sigmoid_backward,
  relu_backward,
  gelu_backward,
  silu_backward,
  shifted_exp,
  shifted_log,
  divide_or_zero,
  log_softmax,
  softmax_backward,
  log_softmax_backward,
};

/// For float32 and float64, on the instruction set in use. It takes what feed() gives.
TileKernel vector_kernel(Formula formula, DType dtype);

/// For the other dtypes, and the formulas that keep integers whole.
TileKernel integer_kernel(Formula formula, DType dtype);

}  // namespace spool::detail::kernels
