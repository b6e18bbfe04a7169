#include <spool/ops/detail/elementwise.h>
#include <spool/ops/elementwise/special.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace spool {
namespace {

constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;  // at 0

// In ops, so that it has all derivatives. It goes the way of Formula::digamma.
Tensor trigamma(const Tensor& x) {
  const UseDevice here(x.device());
  const Tensor is_left = x < 0, y = where(is_left, 1 - x, x);
  const Tensor u = 1 / (y + 10), v = square(u);
  Tensor series = v * (-3617.0 / 510);
  for (const double term :
       {7.0 / 6, -691.0 / 2730, 5.0 / 66, -1.0 / 30, 1.0 / 42, -1.0 / 30, 1.0 / 6})
    series = (series + term) * v;
  const Tensor right =
      sum(pow(expand_dims(y, -1) + arange(10, x.dtype()), -2), -1) + u * (1 + u / 2 + series);
  const Tensor part = where(is_left, x - round(x.detach()), 0.5);
  return where(is_left, square(std::numbers::pi / sin(std::numbers::pi * part)) - right, right);
}

struct Lgamma final : Unary<"Lgamma", Formula::lgamma, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, digamma(saved(0)))}; }
};

struct Digamma final : Unary<"Digamma", Formula::digamma, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, trigamma(saved(0)))}; }
};

struct Erfc final : Unary<"Erfc", Formula::erfc, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain(grad * -erf_slope, exp(-square(saved(0))))};
  }
};

struct Erfinv final : Operator {
  std::string_view name() const override { return "Erfinv"; }

  // Winitzki's estimate has three digits, and each of Halley's steps triples them.
  Tensor forward(Inputs in) override {
    constexpr double shape = 0.147;
    const Tensor a = abs(in[0]), rest = 1 - a, is_far = a > 0.5;
    const Tensor depth = -where(is_far, log(rest * (1 + a)), log1p(-square(a)));
    const Tensor middle = 2 / (std::numbers::pi * shape) - depth / 2;
    Tensor y = sqrt(depth / shape / (sqrt(square(middle) + depth / shape) + middle));
    for (int i = 0; i < 3; ++i) {
      const Tensor step = where(is_far, rest - erfc(y), erf(y) - a) * exp(square(y)) / erf_slope;
      y = y - step / (1 + y * step);
    }
    y = sign(in[0]) * where(equal(a, 1), std::numeric_limits<double>::infinity(), y);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    return {chain(grad / erf_slope, exp(square(saved(0))))};
  }
};

}  // namespace

Tensor lgamma(const Tensor& x) { return unary<Lgamma>(x); }
Tensor digamma(const Tensor& x) { return unary<Digamma>(x); }
Tensor erfc(const Tensor& x) { return unary<Erfc>(x); }
Tensor erfinv(const Tensor& x) { return unary<Erfinv>(x); }

// In float64 where there is one, since erfc multiplies the rounding of its argument by x^2.
Tensor log_ndtr(const Tensor& x) {
  constexpr double far = -12;
  const DType dtype = to_floating(x).dtype();
  const Tensor wide = cast(x, detail::widest_on(x.device()));
  const Tensor is_far = wide < far, is_right = wide > 0;
  const Tensor tail =
      erfc(where(is_right, wide, where(is_far, 0, -wide)) / std::numbers::sqrt2) / 2;
  const Tensor distance = -where(is_far, wide, far), u = pow(distance, -2);
  Tensor series = 1 - 23 * u;
  for (int odd = 21; odd > 0; odd -= 2) series = 1 - odd * u * series;
  const Tensor asymptote =
      log(series) - log(distance) - distance / 2 * distance - std::log(2 * std::numbers::pi) / 2;
  return cast(
      where(is_far, asymptote, where(is_right, log1p(-tail), log(where(is_right, 1, tail)))),
      dtype);
}

detail::Entries detail::special_ops() {
  constexpr Sample::Range positive = {0.3, 4};
  return {
      {"Digamma", "dx = g * trigamma(x)", unary_samples(digamma, positive)},
      {"Erfc", "dx = -g * 2 / sqrt(pi) * exp(-x^2)", unary_samples(erfc)},
      {"Erfinv", "dx = g * sqrt(pi) / 2 * exp(y^2)", unary_samples(erfinv, {-0.9, 0.9})},
      {"Lgamma", "dx = g * digamma(x)", unary_samples(lgamma, positive)},
  };
}

}  // namespace spool
