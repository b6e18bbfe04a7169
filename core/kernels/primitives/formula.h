#pragma once

#include <cstdint>
#include <numbers>

namespace spool::detail::kernels {

/// The elementwise functions. A new one takes a name here and an entry in formula_table-inl.h.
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
  log2,
  log10,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  log_sigmoid,
  gelu_tanh,
  hardsigmoid,
  hardswish,
  // (a, b)
  add,
  subtract,
  multiply,
  divide,
  pow,
  atan2,
  maximum,
  minimum,
  floor_divide,
  remainder,
  logaddexp,
  // The arguments of the others are in the table.
  elu,
  leaky_relu,
  huber,
  clamp,
  lerp,
  add_product,
  tanh_backward,
  sigmoid_backward,
  relu_backward,
  gelu_backward,
  silu_backward,
  leaky_relu_backward,
  elu_backward,
  gelu_tanh_backward,
  hardsigmoid_backward,
  hardswish_backward,
  logaddexp_backward,
  shifted_exp,
  shifted_log,
  divide_or_zero,
  multiply_or_zero,
  weigh,
  log_softmax,
  softmax_backward,
  log_softmax_backward,
  // These take any dtype and do no arithmetic, so they have no entry in the table.
  equal,
  not_equal,
  less,
  less_equal,
  where,  ///< (a, b, condition)
};

/// gelu_tanh(x) is x * sigmoid(gelu_linear * x + gelu_cubic * x^3).
inline constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

/// Whether the result is boolean.
constexpr bool is_comparison(Formula formula) {
  return formula >= Formula::equal && formula <= Formula::less_equal;
}

constexpr bool is_in_table(Formula formula) { return formula < Formula::equal; }

}  // namespace spool::detail::kernels
