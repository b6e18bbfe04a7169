#include <spool/ops/detail/elementwise.h>

#include <numbers>

namespace spool {
namespace {

struct Neg final : Unary<"Neg", Formula::negate, Keep::nothing> {
  Gradients backward(const Tensor& grad) override { return {-grad}; }
};

struct Abs final : Unary<"Abs", Formula::abs, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, sign(saved(0).detach()))}; }
};

struct Exp final : Unary<"Exp", Formula::exp, Keep::output> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, saved(0))}; }
};

struct Expm1 final : Unary<"Expm1", Formula::expm1, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, exp(saved(0)))}; }
};

struct Log final : Unary<"Log", Formula::log, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain_divide(grad, saved(0))}; }
};

struct Log1p final : Unary<"Log1p", Formula::log1p, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain_divide(grad, 1 + saved(0))}; }
};

struct Log2 final : Unary<"Log2", Formula::log2, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain_divide(grad, saved(0) * std::numbers::ln2)};
  }
};

struct Log10 final : Unary<"Log10", Formula::log10, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain_divide(grad, saved(0) * std::numbers::ln10)};
  }
};

struct Sqrt final : Unary<"Sqrt", Formula::sqrt, Keep::output> {
  Gradients backward(const Tensor& grad) override { return {chain_divide(grad, 2 * saved(0))}; }
};

struct Rsqrt final : Unary<"Rsqrt", Formula::rsqrt, Keep::output> {
  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    return {chain(chain(chain(grad * -0.5, y), y), y)};
  }
};

struct Erf final : Unary<"Erf", Formula::erf, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain(grad * (2 * std::numbers::inv_sqrtpi), exp(-square(saved(0))))};
  }
};

// 1 - x^2, with its digits near both zeros.
Tensor one_less_square(const Tensor& x) { return (1 - x) * (1 + x); }

struct Sin final : Unary<"Sin", Formula::sin, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, cos(saved(0)))}; }
};

struct Cos final : Unary<"Cos", Formula::cos, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(-grad, sin(saved(0)))}; }
};

struct Tan final : Unary<"Tan", Formula::tan, Keep::output> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, 1 + square(saved(0)))}; }
};

struct Asin final : Unary<"Asin", Formula::asin, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain(grad, rsqrt(one_less_square(saved(0))))};
  }
};

struct Acos final : Unary<"Acos", Formula::acos, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain(-grad, rsqrt(one_less_square(saved(0))))};
  }
};

struct Atan final : Unary<"Atan", Formula::atan, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain_divide(grad, 1 + square(saved(0)))};
  }
};

struct Sinh final : Unary<"Sinh", Formula::sinh, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, cosh(saved(0)))}; }
};

struct Cosh final : Unary<"Cosh", Formula::cosh, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, sinh(saved(0)))}; }
};

struct Asinh final : Unary<"Asinh", Formula::asinh, Keep::output> {
  Gradients backward(const Tensor& grad) override { return {chain_divide(grad, cosh(saved(0)))}; }
};

struct Acosh final : Unary<"Acosh", Formula::acosh, Keep::output> {
  Gradients backward(const Tensor& grad) override { return {chain_divide(grad, sinh(saved(0)))}; }
};

struct Atanh final : Unary<"Atanh", Formula::atanh, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    return {chain_divide(grad, one_less_square(saved(0)))};
  }
};

// A function that is flat between its jumps.
template <detail::OpName Name, Formula Function>
struct Staircase final : Unary<Name, Function, Keep::nothing> {
  Gradients backward(const Tensor& grad) override { return {zeros_like(grad)}; }
};

class Clamp final : public Operator {
 public:
  Clamp(Scalar low, Scalar high) : low_(low), high_(high) {}

  std::string_view name() const override { return "Clamp"; }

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
  return perform<Neg>({x});
}

Tensor abs(const Tensor& x) { return perform<Abs>({x}); }
Tensor square(const Tensor& x) { return pow(x, 2); }
Tensor sign(const Tensor& x) { return perform<Staircase<"Sign", Formula::sign>>({x}); }
Tensor floor(const Tensor& x) { return perform<Staircase<"Floor", Formula::floor>>({x}); }
Tensor ceil(const Tensor& x) { return perform<Staircase<"Ceil", Formula::ceil>>({x}); }
Tensor round(const Tensor& x) { return perform<Staircase<"Round", Formula::round>>({x}); }

Tensor clamp(const Tensor& x, Scalar low, Scalar high) {
  const DType dtype = promote(detail::common_dtype(x, low), detail::common_dtype(x, high));
  if (detail::may_wrap(low, dtype) || detail::may_wrap(high, dtype))
    return detail::narrowed("clamp", clamp(cast(x, DType::i64), low, high), dtype);
  return perform<Clamp>({cast(x, dtype)}, low, high);
}

Tensor exp(const Tensor& x) { return unary<Exp>(x); }
Tensor expm1(const Tensor& x) { return unary<Expm1>(x); }
Tensor log(const Tensor& x) { return unary<Log>(x); }
Tensor log1p(const Tensor& x) { return unary<Log1p>(x); }
Tensor log2(const Tensor& x) { return unary<Log2>(x); }
Tensor log10(const Tensor& x) { return unary<Log10>(x); }
Tensor sqrt(const Tensor& x) { return unary<Sqrt>(x); }
Tensor rsqrt(const Tensor& x) { return unary<Rsqrt>(x); }
Tensor erf(const Tensor& x) { return unary<Erf>(x); }
Tensor sin(const Tensor& x) { return unary<Sin>(x); }
Tensor cos(const Tensor& x) { return unary<Cos>(x); }
Tensor tan(const Tensor& x) { return unary<Tan>(x); }
Tensor asin(const Tensor& x) { return unary<Asin>(x); }
Tensor acos(const Tensor& x) { return unary<Acos>(x); }
Tensor atan(const Tensor& x) { return unary<Atan>(x); }
Tensor sinh(const Tensor& x) { return unary<Sinh>(x); }
Tensor cosh(const Tensor& x) { return unary<Cosh>(x); }
Tensor asinh(const Tensor& x) { return unary<Asinh>(x); }
Tensor acosh(const Tensor& x) { return unary<Acosh>(x); }
Tensor atanh(const Tensor& x) { return unary<Atanh>(x); }

detail::Entries detail::unary_ops() {
  constexpr Sample::Range within_one = {-0.8, 0.8};
  constexpr Sample::Range positive = {0.3, 3};
  return {
      {"Abs", "dx = g * sign(x)", unary_samples(abs)},
      {"Acos", "dx = -g / sqrt(1 - x^2)", unary_samples(acos, within_one)},
      {"Acosh", "dx = g / sinh(y)", unary_samples(acosh, {1.3, 3})},
      {"Asin", "dx = g / sqrt(1 - x^2)", unary_samples(asin, within_one)},
      {"Asinh", "dx = g / cosh(y)", unary_samples(asinh)},
      {"Atan", "dx = g / (1 + x^2)", unary_samples(atan)},
      {"Atanh", "dx = g / (1 - x^2)", unary_samples(atanh, within_one)},
      {"Cos", "dx = -g * sin(x)", unary_samples(cos)},
      {"Cosh", "dx = g * sinh(x)", unary_samples(cosh)},
      {"Sin", "dx = g * cos(x)", unary_samples(sin)},
      {"Sinh", "dx = g * cosh(x)", unary_samples(sinh)},
      {"Tan", "dx = g * (1 + y^2)", unary_samples(tan, within_one)},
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
