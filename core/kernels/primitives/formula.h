// Every elementwise function: first the list of their names, and then the table of their
// arithmetic, which is written once for all back ends.
#ifndef SPOOL_FORMULA_H
#define SPOOL_FORMULA_H

#include <cstddef>
#include <cstdint>
#include <numbers>

namespace spool::detail::kernels {

/// A new one takes a name here, and a function and a case below.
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

inline constexpr auto table_size = static_cast<size_t>(Formula::equal);
constexpr bool is_in_table(Formula formula) { return formula < Formula::equal; }

}  // namespace spool::detail::kernels

#endif

// The table, on floating numbers. A back end defines this macro and includes the file again, inside
// a namespace of its own. There it has defined the words used here for its type V: vectors on the
// CPU, the text of an expression for a GPU, and a tensor of the graph for ONNX.
#ifdef SPOOL_FORMULA_TABLE
#undef SPOOL_FORMULA_TABLE

// NOLINTBEGIN(performance-unnecessary-value-param): vectors go by value
template <class V>
struct Formulas {
  static V number(double value) { return splat<V>(value); }

  static V sign(V x) { return only_where(abs(x) > number(0), copy_sign(number(1), x)); }
  static V rsqrt(V x) { return number(1) / sqrt(x); }
  static V add(V a, V b) { return a + b; }
  static V subtract(V a, V b) { return a - b; }
  static V multiply(V a, V b) { return a * b; }
  static V divide(V a, V b) { return a / b; }
  static V add_product(V total, V a, V b) { return total + a * b; }
  static V multiply_or_zero(V x, V factor) { return zero_where(factor == number(0), x * factor); }
  static V weigh(V x, V weight) {
    return choose(abs(x) == number(infinity), multiply_or_zero(x, weight), x * weight);
  }
  static V clamp(V x, V low, V high) { return minimum(maximum(x, low), high); }
  // From the nearer end, so that both ends are met exactly.
  static V lerp(V a, V b, V weight) {
    return choose(abs(weight) <= number(0.5), mul_add(weight, b - a, a),
                  mul_add(weight - number(1), b - a, b));
  }
  static V logaddexp(V a, V b) {
    return maximum(a, b) + log1p(exp(zero_where(a == b, negate(abs(a - b)))));
  }

  static V huber(V x, V delta) {
    const V slope = minimum(abs(x), delta);
    return slope * neg_mul_add(slope, number(0.5), abs(x));
  }

  // fmod's result has a's sign, and these want b's.
  static auto has_other_sign(V rest, V b) { return number(0) > rest * sign(b); }
  static V remainder(V a, V b) {
    const V rest = fmod(a, b);
    return choose(has_other_sign(rest, b), rest + b, rest);
  }
  static V floor_divide(V a, V b) {
    const V rest = fmod(a, b);
    const V nearly = (a - rest) / b - only_where(has_other_sign(rest, b), number(1));
    const V whole = floor(nearly) + only_where(nearly - floor(nearly) > number(0.5), number(1));
    return choose(b == number(0), a / b, whole);
  }

  static V tan(V x) { return sin(x) / cos(x); }
  // These go by e^(x / 2), which is finite wherever their results are.
  static V sinh(V x) {
    const V growth = expm1(number(0.5) * abs(x));
    const V root = growth + number(1);
    const V inverse = number(1) / root;
    const V size = mul_add(growth, inverse, growth) * (number(0.5) * (root + inverse));
    return copy_sign(choose(growth == number(infinity), growth, size), x);
  }
  static V cosh(V x) {
    const V root = exp(number(0.5) * abs(x));
    return mul_add(root, number(0.5) * root, number(0.5) / (root * root));
  }
  // log(1 + rest), or log(2 x) for an x so large that `rest` may have overflowed.
  static V inverse_hyperbolic(V x, V rest) {
    const auto is_large = x > number(1e17);
    return log1p(choose(is_large, x, rest)) + only_where(is_large, number(std::numbers::ln2));
  }
  static V asinh(V x) {
    const V rest = abs(x) + x * x / (number(1) + sqrt(mul_add(x, x, number(1))));
    return copy_sign(inverse_hyperbolic(abs(x), rest), x);
  }
  static V acosh(V x) {
    return inverse_hyperbolic(x, mul_add(sqrt(x - number(1)), sqrt(x + number(1)), x - number(1)));
  }
  static V atanh(V x) {
    return copy_sign(number(0.5) * log1p(number(2) * abs(x) / (number(1) - abs(x))), x);
  }

  static V relu(V x) { return zero_where(x <= number(0), x); }
  static V leaky_relu(V x, V slope) { return choose(x > number(0), x, x * slope); }
  static V elu(V x, V alpha) { return choose(x > number(0), x, alpha * expm1(x)); }
  static V silu(V x) { return x * sigmoid(x); }
  static V softplus(V x) { return relu(x) + log1p(exp(negate(abs(x)))); }
  static V gelu(V x) { return x * normal(x).cdf; }
  static V log_sigmoid(V x) { return negate(softplus(negate(x))); }
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  static V gelu_tanh_gate(V x) {
    return sigmoid(x * mul_add(x * x, number(gelu_cubic), number(gelu_linear)));
  }
  static V gelu_tanh(V x) { return x * gelu_tanh_gate(x); }
  static V hardsigmoid(V x) { return clamp(x + number(3), number(0), number(6)) / number(6); }
  static V hardswish(V x) { return x * hardsigmoid(x); }

  static V tanh_backward(V grad, V y) { return grad * neg_mul_add(y, y, number(1)); }
  static V sigmoid_backward(V grad, V y) { return grad * y * (number(1) - y); }
  static V relu_backward(V grad, V y) { return zero_where(y <= number(0), grad); }
  static V leaky_relu_backward(V grad, V x, V slope) {
    return choose(x > number(0), grad, grad * slope);
  }
  static V elu_backward(V grad, V x, V alpha) {
    return choose(x > number(0), grad, grad * alpha * exp(x));
  }
  static V gelu_backward(V grad, V x) {
    const auto [cdf, density] = normal(x);
    return grad * mul_add(x, density, cdf);
  }
  static V silu_backward(V grad, V x) {
    const V gate = sigmoid(x);
    return grad * gate * mul_add(x, number(1) - gate, number(1));
  }
  static V gelu_tanh_backward(V grad, V x) {
    const V gate = gelu_tanh_gate(x);
    const V slope = x * mul_add(x * x, number(3 * gelu_cubic), number(gelu_linear));
    return grad * (gate + multiply_or_zero(slope, gate * (number(1) - gate)));
  }
  static V logaddexp_backward(V grad, V a, V b) {
    return grad * sigmoid(zero_where(a == b, a - b));
  }
  static V hardsigmoid_backward(V grad, V x) {
    return only_where(number(3) > abs(x), grad / number(6));
  }
  static V hardswish_backward(V grad, V x) {
    const V between = grad * mul_add(x, number(1.0 / 3), number(0.5));
    return zero_where(x <= number(-3), choose(number(3) <= x, grad, between));
  }

  // The parts of a softmax, given the row's `peak` and the `total` of its shifted exponentials.
  // A row that is all masked has the peak -inf and the total 0, and must not turn into NaN.
  static V shift(V peak) { return zero_where(abs(peak) == number(infinity), peak); }
  static V shifted_exp(V x, V peak) { return exp(x - shift(peak)); }
  static V shifted_log(V total, V peak) { return log(total) + shift(peak); }
  static V divide_or_zero(V x, V total) { return zero_where(total == number(0), x / total); }
  static V log_softmax(V x, V peak, V log_total) {
    return choose(peak == number(-infinity), peak, x - shift(peak) - log_total);
  }
  static V softmax_backward(V grad, V y, V sum) { return y * (grad - sum); }
  static V log_softmax_backward(V grad, V y, V sum) { return neg_mul_add(exp(y), sum, grad); }
};
// NOLINTEND(performance-unnecessary-value-param)

template <Formula Name, auto Function>
struct Entry {
  template <class V, class... Inputs>
  static auto index_inputs(V (*)(Inputs...)) -> std::index_sequence_for<Inputs...>;
  /// 0, 1, ... for each of the function's inputs.
  using Indices = decltype(index_inputs(Function));
};

/// Calls `visit` with the formula's Entry.
template <class V>
auto visit_formula(Formula formula, const auto& visit) {
  using F = Formulas<V>;
  switch (formula) {
    case Formula::negate: return visit(Entry<Formula::negate, negate<V>>());
    case Formula::abs: return visit(Entry<Formula::abs, abs<V>>());
    case Formula::sign: return visit(Entry<Formula::sign, F::sign>());
    case Formula::floor: return visit(Entry<Formula::floor, floor<V>>());
    case Formula::ceil: return visit(Entry<Formula::ceil, ceil<V>>());
    case Formula::round: return visit(Entry<Formula::round, round<V>>());
    case Formula::exp: return visit(Entry<Formula::exp, exp<V>>());
    case Formula::expm1: return visit(Entry<Formula::expm1, expm1<V>>());
    case Formula::log: return visit(Entry<Formula::log, log<V>>());
    case Formula::log1p: return visit(Entry<Formula::log1p, log1p<V>>());
    case Formula::sqrt: return visit(Entry<Formula::sqrt, sqrt<V>>());
    case Formula::rsqrt: return visit(Entry<Formula::rsqrt, F::rsqrt>());
    case Formula::sin: return visit(Entry<Formula::sin, sin<V>>());
    case Formula::cos: return visit(Entry<Formula::cos, cos<V>>());
    case Formula::tanh: return visit(Entry<Formula::tanh, tanh<V>>());
    case Formula::erf: return visit(Entry<Formula::erf, erf<V>>());
    case Formula::sigmoid: return visit(Entry<Formula::sigmoid, sigmoid<V>>());
    case Formula::relu: return visit(Entry<Formula::relu, F::relu>());
    case Formula::gelu: return visit(Entry<Formula::gelu, F::gelu>());
    case Formula::silu: return visit(Entry<Formula::silu, F::silu>());
    case Formula::softplus: return visit(Entry<Formula::softplus, F::softplus>());
    case Formula::log2: return visit(Entry<Formula::log2, log2<V>>());
    case Formula::log10: return visit(Entry<Formula::log10, log10<V>>());
    case Formula::tan: return visit(Entry<Formula::tan, F::tan>());
    case Formula::asin: return visit(Entry<Formula::asin, asin<V>>());
    case Formula::acos: return visit(Entry<Formula::acos, acos<V>>());
    case Formula::atan: return visit(Entry<Formula::atan, atan<V>>());
    case Formula::sinh: return visit(Entry<Formula::sinh, F::sinh>());
    case Formula::cosh: return visit(Entry<Formula::cosh, F::cosh>());
    case Formula::asinh: return visit(Entry<Formula::asinh, F::asinh>());
    case Formula::acosh: return visit(Entry<Formula::acosh, F::acosh>());
    case Formula::atanh: return visit(Entry<Formula::atanh, F::atanh>());
    case Formula::log_sigmoid: return visit(Entry<Formula::log_sigmoid, F::log_sigmoid>());
    case Formula::gelu_tanh: return visit(Entry<Formula::gelu_tanh, F::gelu_tanh>());
    case Formula::hardsigmoid: return visit(Entry<Formula::hardsigmoid, F::hardsigmoid>());
    case Formula::hardswish: return visit(Entry<Formula::hardswish, F::hardswish>());
    case Formula::add: return visit(Entry<Formula::add, F::add>());
    case Formula::subtract: return visit(Entry<Formula::subtract, F::subtract>());
    case Formula::multiply: return visit(Entry<Formula::multiply, F::multiply>());
    case Formula::divide: return visit(Entry<Formula::divide, F::divide>());
    case Formula::pow: return visit(Entry<Formula::pow, pow<V>>());
    case Formula::atan2: return visit(Entry<Formula::atan2, atan2<V>>());
    case Formula::maximum: return visit(Entry<Formula::maximum, maximum<V>>());
    case Formula::minimum: return visit(Entry<Formula::minimum, minimum<V>>());
    case Formula::floor_divide: return visit(Entry<Formula::floor_divide, F::floor_divide>());
    case Formula::remainder: return visit(Entry<Formula::remainder, F::remainder>());
    case Formula::logaddexp: return visit(Entry<Formula::logaddexp, F::logaddexp>());
    case Formula::elu: return visit(Entry<Formula::elu, F::elu>());
    case Formula::leaky_relu: return visit(Entry<Formula::leaky_relu, F::leaky_relu>());
    case Formula::huber: return visit(Entry<Formula::huber, F::huber>());
    case Formula::clamp: return visit(Entry<Formula::clamp, F::clamp>());
    case Formula::lerp: return visit(Entry<Formula::lerp, F::lerp>());
    case Formula::add_product: return visit(Entry<Formula::add_product, F::add_product>());
    case Formula::tanh_backward: return visit(Entry<Formula::tanh_backward, F::tanh_backward>());
    case Formula::sigmoid_backward:
      return visit(Entry<Formula::sigmoid_backward, F::sigmoid_backward>());
    case Formula::relu_backward: return visit(Entry<Formula::relu_backward, F::relu_backward>());
    case Formula::gelu_backward: return visit(Entry<Formula::gelu_backward, F::gelu_backward>());
    case Formula::silu_backward: return visit(Entry<Formula::silu_backward, F::silu_backward>());
    case Formula::leaky_relu_backward:
      return visit(Entry<Formula::leaky_relu_backward, F::leaky_relu_backward>());
    case Formula::elu_backward: return visit(Entry<Formula::elu_backward, F::elu_backward>());
    case Formula::gelu_tanh_backward:
      return visit(Entry<Formula::gelu_tanh_backward, F::gelu_tanh_backward>());
    case Formula::hardsigmoid_backward:
      return visit(Entry<Formula::hardsigmoid_backward, F::hardsigmoid_backward>());
    case Formula::logaddexp_backward:
      return visit(Entry<Formula::logaddexp_backward, F::logaddexp_backward>());
    case Formula::hardswish_backward:
      return visit(Entry<Formula::hardswish_backward, F::hardswish_backward>());
    case Formula::weigh: return visit(Entry<Formula::weigh, F::weigh>());
    case Formula::shifted_exp: return visit(Entry<Formula::shifted_exp, F::shifted_exp>());
    case Formula::shifted_log: return visit(Entry<Formula::shifted_log, F::shifted_log>());
    case Formula::divide_or_zero: return visit(Entry<Formula::divide_or_zero, F::divide_or_zero>());
    case Formula::multiply_or_zero:
      return visit(Entry<Formula::multiply_or_zero, F::multiply_or_zero>());
    case Formula::log_softmax: return visit(Entry<Formula::log_softmax, F::log_softmax>());
    case Formula::softmax_backward:
      return visit(Entry<Formula::softmax_backward, F::softmax_backward>());
    case Formula::log_softmax_backward:
      return visit(Entry<Formula::log_softmax_backward, F::log_softmax_backward>());
    case Formula::equal:
    case Formula::not_equal:
    case Formula::less:
    case Formula::less_equal:
    case Formula::where: break;
  }
  throw ValueError("formula {} has no entry in the table", static_cast<int>(formula));
}

#endif
