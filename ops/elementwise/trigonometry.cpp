// The circular and hyperbolic functions, and their inverses. tanh is among the activations.
#include <spool/ops/detail/elementwise.h>

namespace spool {
namespace {

using detail::Keep;
using detail::to_floating;
using detail::Unary;

// 1 - x^2, with its digits near both zeros.
Tensor one_less_square(const Tensor& x) { return (1 - x) * (1 + x); }

struct Sin final : Unary<Formula::sin, Keep::input> {
  std::string_view name() const override { return "Sin"; }
  Gradients backward(const Tensor& grad) override { return {grad * cos(saved(0))}; }
};

struct Cos final : Unary<Formula::cos, Keep::input> {
  std::string_view name() const override { return "Cos"; }
  Gradients backward(const Tensor& grad) override { return {-grad * sin(saved(0))}; }
};

struct Tan final : Unary<Formula::tan, Keep::output> {
  std::string_view name() const override { return "Tan"; }
  Gradients backward(const Tensor& grad) override { return {grad * (1 + square(saved(0)))}; }
};

struct Asin final : Unary<Formula::asin, Keep::input> {
  std::string_view name() const override { return "Asin"; }
  Gradients backward(const Tensor& grad) override {
    return {grad * rsqrt(one_less_square(saved(0)))};
  }
};

struct Acos final : Unary<Formula::acos, Keep::input> {
  std::string_view name() const override { return "Acos"; }
  Gradients backward(const Tensor& grad) override {
    return {-grad * rsqrt(one_less_square(saved(0)))};
  }
};

struct Atan final : Unary<Formula::atan, Keep::input> {
  std::string_view name() const override { return "Atan"; }
  Gradients backward(const Tensor& grad) override { return {grad / (1 + square(saved(0)))}; }
};

struct Sinh final : Unary<Formula::sinh, Keep::input> {
  std::string_view name() const override { return "Sinh"; }
  Gradients backward(const Tensor& grad) override { return {grad * cosh(saved(0))}; }
};

struct Cosh final : Unary<Formula::cosh, Keep::input> {
  std::string_view name() const override { return "Cosh"; }
  Gradients backward(const Tensor& grad) override { return {grad * sinh(saved(0))}; }
};

struct Asinh final : Unary<Formula::asinh, Keep::output> {
  std::string_view name() const override { return "Asinh"; }
  Gradients backward(const Tensor& grad) override { return {grad / cosh(saved(0))}; }
};

struct Acosh final : Unary<Formula::acosh, Keep::output> {
  std::string_view name() const override { return "Acosh"; }
  Gradients backward(const Tensor& grad) override { return {grad / sinh(saved(0))}; }
};

struct Atanh final : Unary<Formula::atanh, Keep::input> {
  std::string_view name() const override { return "Atanh"; }
  Gradients backward(const Tensor& grad) override { return {grad / one_less_square(saved(0))}; }
};

}  // namespace

Tensor sin(const Tensor& x) { return record<Sin>({to_floating(x)}); }
Tensor cos(const Tensor& x) { return record<Cos>({to_floating(x)}); }
Tensor tan(const Tensor& x) { return record<Tan>({to_floating(x)}); }
Tensor asin(const Tensor& x) { return record<Asin>({to_floating(x)}); }
Tensor acos(const Tensor& x) { return record<Acos>({to_floating(x)}); }
Tensor atan(const Tensor& x) { return record<Atan>({to_floating(x)}); }
Tensor sinh(const Tensor& x) { return record<Sinh>({to_floating(x)}); }
Tensor cosh(const Tensor& x) { return record<Cosh>({to_floating(x)}); }
Tensor asinh(const Tensor& x) { return record<Asinh>({to_floating(x)}); }
Tensor acosh(const Tensor& x) { return record<Acosh>({to_floating(x)}); }
Tensor atanh(const Tensor& x) { return record<Atanh>({to_floating(x)}); }

detail::Entries detail::trigonometry_ops() {
  constexpr Sample::Range within_one = {-0.8, 0.8};
  return {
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
  };
}

}  // namespace spool
