// Every elementwise function: first the list of their names, and then the table of their
// arithmetic, which is written once for all back ends.
#ifndef SPOOL_FORMULA_H
#define SPOOL_FORMULA_H

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <numbers>

namespace spool::detail::kernels {

// Those of one argument come first. Each back end has its own function for a WORD. The others are
// in the table below, so a new formula takes a name here and a function there.
// clang-format off
#define SPOOL_FORMULAS(WORD, TABLE)                                                               \
  WORD(negate) WORD(abs) TABLE(sign) WORD(floor) WORD(ceil) WORD(round) WORD(exp) WORD(expm1)     \
  WORD(log) WORD(log1p) WORD(sqrt) TABLE(rsqrt) WORD(sin) WORD(cos) WORD(tanh) WORD(erf)          \
  WORD(sigmoid) TABLE(relu) TABLE(gelu) TABLE(silu) TABLE(softplus) WORD(log2) WORD(log10)        \
  TABLE(tan) WORD(asin) WORD(acos) WORD(atan) TABLE(sinh) TABLE(cosh) TABLE(asinh) TABLE(acosh)   \
  TABLE(atanh) TABLE(log_sigmoid) TABLE(gelu_tanh) TABLE(hardsigmoid) TABLE(hardswish)            \
  WORD(erfc) WORD(lgamma) TABLE(digamma)                                                          \
  TABLE(add) TABLE(subtract) TABLE(multiply) TABLE(divide) WORD(pow) WORD(atan2) WORD(maximum)    \
  WORD(minimum) TABLE(floor_divide) TABLE(remainder) TABLE(logaddexp)                             \
  TABLE(elu) TABLE(leaky_relu) TABLE(huber) TABLE(clamp) TABLE(lerp) TABLE(add_product)           \
  TABLE(tanh_backward) TABLE(sigmoid_backward) TABLE(relu_backward) TABLE(gelu_backward)          \
  TABLE(silu_backward) TABLE(leaky_relu_backward) TABLE(elu_backward) TABLE(gelu_tanh_backward)   \
  TABLE(hardsigmoid_backward) TABLE(hardswish_backward) TABLE(logaddexp_backward)                 \
  TABLE(shifted_exp) TABLE(shifted_log) TABLE(divide_or_zero) TABLE(chain) TABLE(add_chain)       \
  TABLE(chain_divide)                                                                             \
  TABLE(weigh) TABLE(log_softmax) TABLE(softmax_backward) TABLE(log_softmax_backward)
// clang-format on

#define SPOOL_NAME(name) name,
enum class Formula : uint8_t {
  SPOOL_FORMULAS(SPOOL_NAME, SPOOL_NAME)
  // These take any dtype and do no arithmetic, so they have no entry in the table.
  equal,
  not_equal,
  less,
  less_equal,
  where,  ///< (a, b, condition)
};
#undef SPOOL_NAME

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
// CPU, and a Term for whatever makes code or a graph.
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
  // The chain rule's product, in which a gradient of zero stays zero whatever the slope is.
  static V unless_zero(V grad, V product) { return zero_where(grad == number(0), product); }
  static V chain(V grad, V slope) { return unless_zero(grad, grad * slope); }
  static V chain_divide(V grad, V by) { return unless_zero(grad, grad / by); }
  static V add_chain(V total, V grad, V slope) { return total + chain(grad, slope); }
  static V weigh(V x, V weight) {
    return choose(abs(x) == number(infinity), chain(weight, x), x * weight);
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

  // For x >= 0, as the difference from its value at its zero, so that it has its digits there too.
  // Ten steps of psi(x) = psi(x + 1) - 1 / x lead to where Stirling's series is exact.
  static V right_digamma(V x) {
    constexpr double zero = 1.4616321325302124, zeros_rest = 1.2438149938918909e-8;
    constexpr double far = zero + zeros_rest + 10, series_there = -4.811364318455316e-7;
    const V near = minimum(x, number(1e15)), u = number(1) / (near + number(10)), v = u * u;
    V slope = u * (number(0.5 / far) + (u + number(1 / far)) * number(1 / (12 * far)));
    for (int k = 9; k >= 0; --k) slope = slope + number(1 / (far - 10 + k)) / (near + number(k));
    V series = number(-3617.0 / 8160);
    for (const double term :
         {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120})
      series = mul_add(series, v, number(term));
    return mul_add((near - number(zero) - number(zeros_rest)), slope,
                   log1p((x - number(zero) - number(zeros_rest)) / number(far)) +
                       neg_mul_add(series * v, v, number(series_there)));
  }
  static V digamma(V x) {
    const auto is_left = number(0) > x;
    const V part = x - round(x);
    const V mirror = number(std::numbers::pi) / tan(number(std::numbers::pi) * part) *
                     (part / part);  // NOLINT(misc-redundant-expression): NaN at a pole
    return right_digamma(choose(is_left, number(1) - x, x)) - only_where(is_left, mirror);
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

  static V tanh_backward(V grad, V y) { return chain(grad, neg_mul_add(y, y, number(1))); }
  static V sigmoid_backward(V grad, V y) { return unless_zero(grad, grad * y * (number(1) - y)); }
  static V relu_backward(V grad, V y) { return zero_where(y <= number(0), grad); }
  static V leaky_relu_backward(V grad, V x, V slope) {
    return choose(x > number(0), grad, chain(grad, slope));
  }
  static V elu_backward(V grad, V x, V alpha) {
    return choose(x > number(0), grad, chain(grad * alpha, exp(x)));
  }
  static V gelu_backward(V grad, V x) {
    const auto [cdf, density] = normal(x);
    return chain(grad, mul_add(x, density, cdf));
  }
  static V silu_backward(V grad, V x) {
    const V gate = sigmoid(x);
    return chain(grad, gate * mul_add(x, number(1) - gate, number(1)));
  }
  static V gelu_tanh_backward(V grad, V x) {
    const V gate = gelu_tanh_gate(x);
    const V slope = x * mul_add(x * x, number(3 * gelu_cubic), number(gelu_linear));
    return chain(grad, gate + chain(gate * (number(1) - gate), slope));
  }
  static V logaddexp_backward(V grad, V a, V b) {
    return chain(grad, sigmoid(zero_where(a == b, a - b)));
  }
  static V hardsigmoid_backward(V grad, V x) {
    return only_where(number(3) > abs(x), grad / number(6));
  }
  static V hardswish_backward(V grad, V x) {
    const V between = chain(grad, mul_add(x, number(1.0 / 3), number(0.5)));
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
  // NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none
#define SPOOL_WORD(name) \
  if (formula == Formula::name) return visit(Entry<Formula::name, name<V>>());
  // NOLINTEND(bugprone-macro-parentheses)
#define SPOOL_TABLE(name) \
  if (formula == Formula::name) return visit(Entry<Formula::name, Formulas<V>::name>());
  SPOOL_FORMULAS(SPOOL_WORD, SPOOL_TABLE)
#undef SPOOL_WORD
#undef SPOOL_TABLE
  throw ValueError("formula {} has no entry in the table", static_cast<int>(formula));
}

#endif
