#include <spool/ops/detail/elementwise.h>

#include <numbers>

namespace spool {
namespace {

using detail::Keep;
using detail::to_floating;
using detail::Unary;

struct Neg final : Unary<Formula::negate, Keep::nothing> {
  std::string_view name() const override { return "Neg"; }
  Gradients backward(const Tensor& grad) override { return {-grad}; }
};

struct Abs final : Unary<Formula::abs, Keep::input> {
  std::string_view name() const override { return "Abs"; }
  Gradients backward(const Tensor& grad) override { return {grad * sign(saved(0).detach())}; }
};

struct Exp final : Unary<Formula::exp, Keep::output> {
  std::string_view name() const override { return "Exp"; }
  Gradients backward(const Tensor& grad) override { return {grad * saved(0)}; }
};

struct Expm1 final : Unary<Formula::expm1, Keep::input> {
  std::string_view name() const override { return "Expm1"; }
  Gradients backward(const Tensor& grad) override { return {grad * exp(saved(0))}; }
};

struct Log final : Unary<Formula::log, Keep::input> {
  std::string_view name() const override { return "Log"; }
  Gradients backward(const Tensor& grad) override { return {grad / saved(0)}; }
};

struct Log1p final : Unary<Formula::log1p, Keep::input> {
  std::string_view name() const override { return "Log1p"; }
  Gradients backward(const Tensor& grad) override { return {grad / (1 + saved(0))}; }
};

struct Log2 final : Unary<Formula::log2, Keep::input> {
  std::string_view name() const override { return "Log2"; }
  Gradients backward(const Tensor& grad) override {
    return {grad / (saved(0) * std::numbers::ln2)};
  }
};

struct Log10 final : Unary<Formula::log10, Keep::input> {
  std::string_view name() const override { return "Log10"; }
  Gradients backward(const Tensor& grad) override {
    return {grad / (saved(0) * std::numbers::ln10)};
  }
};

struct Sqrt final : Unary<Formula::sqrt, Keep::output> {
  std::string_view name() const override { return "Sqrt"; }
  Gradients backward(const Tensor& grad) override { return {grad / (2 * saved(0))}; }
};

struct Rsqrt final : Unary<Formula::rsqrt, Keep::output> {
  std::string_view name() const override { return "Rsqrt"; }
  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    return {-0.5 * grad * y * y * y};
  }
};

struct Erf final : Unary<Formula::erf, Keep::input> {
  std::string_view name() const override { return "Erf"; }
  Gradients backward(const Tensor& grad) override {
    return {grad * (2 * std::numbers::inv_sqrtpi) * exp(-square(saved(0)))};
  }
};

// A function that is flat between its jumps.
template <Formula Function>
class Staircase final : public Unary<Function, Keep::nothing> {
 public:
  explicit Staircase(std::string_view name) : name_(name) {}

  std::string_view name() const override { return name_; }
  Gradients backward(const Tensor& grad) override { return {zeros_like(grad)}; }

 private:
  std::string_view name_;
};

class Clamp final : public Operator {
 public:
  Clamp(Scalar low, Scalar high) : low_(low), high_(high) {}

  std::string_view name() const override { return "Clamp"; }
  Settings shown_settings() const override { return {low_, high_}; }

  Tensor forward(Inputs in) override {
    const Array& x = in[0].array();
    save(in[0]);
    return Tensor(kernels::map(Formula::clamp, x, kernels::number(low_, x.dtype()),
                               kernels::number(high_, x.dtype())),
                  in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    return {where(logical_and(x >= low_, x <= high_), grad, 0)};
  }

 private:
  Scalar low_;
  Scalar high_;
};

}  // namespace

Tensor operator-(const Tensor& x) {
  if (x.dtype() == DType::boolean)
    throw DTypeError("neg: the tensor is bool. Use logical_not, or cast it.");
  return record<Neg>({x});
}

Tensor abs(const Tensor& x) { return record<Abs>({x}); }
Tensor square(const Tensor& x) { return pow(x, 2); }
Tensor sign(const Tensor& x) { return record<Staircase<Formula::sign>>({x}, "Sign"); }
Tensor floor(const Tensor& x) { return record<Staircase<Formula::floor>>({x}, "Floor"); }
Tensor ceil(const Tensor& x) { return record<Staircase<Formula::ceil>>({x}, "Ceil"); }
Tensor round(const Tensor& x) { return record<Staircase<Formula::round>>({x}, "Round"); }

Tensor clamp(const Tensor& x, Scalar low, Scalar high) {
  const DType dtype = promote(detail::common_dtype(x, low), detail::common_dtype(x, high));
  if (detail::may_wrap(low, dtype) || detail::may_wrap(high, dtype))
    return detail::narrowed("clamp", clamp(cast(x, DType::i64), low, high), dtype);
  return record<Clamp>({cast(x, dtype)}, low, high);
}

Tensor exp(const Tensor& x) { return record<Exp>({to_floating(x)}); }
Tensor expm1(const Tensor& x) { return record<Expm1>({to_floating(x)}); }
Tensor log(const Tensor& x) { return record<Log>({to_floating(x)}); }
Tensor log1p(const Tensor& x) { return record<Log1p>({to_floating(x)}); }
Tensor log2(const Tensor& x) { return record<Log2>({to_floating(x)}); }
Tensor log10(const Tensor& x) { return record<Log10>({to_floating(x)}); }
Tensor sqrt(const Tensor& x) { return record<Sqrt>({to_floating(x)}); }
Tensor rsqrt(const Tensor& x) { return record<Rsqrt>({to_floating(x)}); }
Tensor erf(const Tensor& x) { return record<Erf>({to_floating(x)}); }

detail::Entries detail::unary_ops() {
  constexpr Sample::Range positive = {0.3, 3};
  return {
      {"Abs", "dx = g * sign(x)", unary_samples(abs)},
      {"Ceil", "dx = 0", unary_samples(ceil)},
      {"Clamp", "dx = where(low <= x <= high, g, 0)",
       unary_samples([](const Inputs& in) { return clamp(in[0], -1.5, 1); })},
      {"Erf", "dx = g * 2 / sqrt(pi) * exp(-x^2)", unary_samples(erf)},
      {"Exp", "dx = g * y", unary_samples(exp)},
      {"Expm1", "dx = g * exp(x)", unary_samples(expm1)},
      {"Floor", "dx = 0", unary_samples(floor)},
      {"Log", "dx = g / x", unary_samples(log, positive)},
      {"Log1p", "dx = g / (1 + x)", unary_samples(log1p, {-0.7, 2})},
      {"Log2", "dx = g / (x * log(2))", unary_samples(log2, positive)},
      {"Log10", "dx = g / (x * log(10))", unary_samples(log10, positive)},
      {"Neg", "dx = -g", unary_samples(spool::operator-)},
      {"Round", "dx = 0", unary_samples(round)},
      {"Rsqrt", "dx = -g * y^3 / 2", unary_samples(rsqrt, positive)},
      {"Sign", "dx = 0", unary_samples(sign)},
      {"Sqrt", "dx = g / (2 * y)", unary_samples(sqrt, positive)},
  };
}

}  // namespace spool
