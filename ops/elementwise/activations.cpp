#include <spool/ops/detail/elementwise.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>

#include <numbers>

namespace spool {
namespace {

// g * (1 - y^2). As one Operator, it halves the work of the higher derivatives through a tanh.
struct TanhGradient final : Operator {
  std::string_view name() const override { return "TanhGradient"; }

  Tensor forward(Inputs in) override {
    save(needs_grad(1) ? in[0] : Tensor());
    save(in[1]);
    return Tensor(detail::kernels::map(Formula::tanh_backward, in[0].array(), in[1].array()),
                  in[1].lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(1);
    return {needs_grad(0) ? perform<TanhGradient>({grad, y}) : Tensor(),
            needs_grad(1) ? chain(chain(grad, saved(0)), y * -2) : Tensor()};
  }
};

struct Tanh final : Unary<"Tanh", Formula::tanh, Keep::output> {
  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::tanh_backward, grad, y)};
    return {perform<TanhGradient>({grad, y})};
  }
};

// y = 1 / (1 + e^-x)
struct Sigmoid final : Unary<"Sigmoid", Formula::sigmoid, Keep::output> {
  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::sigmoid_backward, grad, y)};
    return {chain(grad, y * (1 - y))};
  }
};

struct Relu final : Unary<"Relu", Formula::relu, Keep::output> {
  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::relu_backward, grad, y)};
    return {where(y <= 0, 0, grad)};
  }
};

// y = x * P(X <= x), for a standard normal X
struct Gelu final : Unary<"Gelu", Formula::gelu, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    const Tensor x = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::gelu_backward, grad, x)};
    const Tensor probability = (1 + erf(x / sqrt2)) / 2;
    const Tensor density = exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2);
    return {chain(grad, probability + x * density)};
  }
};

struct GeluTanh final : Unary<"GeluTanh", Formula::gelu_tanh, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    using kernels::gelu_cubic, kernels::gelu_linear;
    const Tensor x = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::gelu_tanh_backward, grad, x)};
    const Tensor gate = sigmoid(x * (gelu_linear + gelu_cubic * x * x));
    return {chain(grad, gate * (1 + (1 - gate) * x * (gelu_linear + 3 * gelu_cubic * x * x)))};
  }
};

// y = x * sigmoid(x)
struct Silu final : Unary<"Silu", Formula::silu, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::silu_backward, grad, x)};
    const Tensor gate = sigmoid(x);
    return {chain(grad, gate * (1 + x * (1 - gate)))};
  }
};

struct Softplus final : Unary<"Softplus", Formula::softplus, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, sigmoid(saved(0)))}; }
};

struct LogSigmoid final : Unary<"LogSigmoid", Formula::log_sigmoid, Keep::input> {
  Gradients backward(const Tensor& grad) override { return {chain(grad, sigmoid(-saved(0)))}; }
};

struct Hardsigmoid final : Unary<"Hardsigmoid", Formula::hardsigmoid, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    if (!is_grad_enabled()) return {fused(Formula::hardsigmoid_backward, grad, saved(0))};
    return {where(abs(saved(0).detach()) < 3, grad / 6, 0)};
  }
};

struct Hardswish final : Unary<"Hardswish", Formula::hardswish, Keep::input> {
  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    if (!is_grad_enabled()) return {fused(Formula::hardswish_backward, grad, x)};
    return {where(x <= -3, 0, where(x >= 3, grad, chain(grad, x / 3 + 0.5)))};
  }
};

struct Prelu final : BroadcastOperator {
  std::string_view name() const override { return "Prelu"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return Tensor(kernels::map(Formula::leaky_relu, in[0].array(), in[1].array()), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor x = saved(0);
    const Tensor slope = saved(1);
    const Tensor dslope = needs_grad(1) ? unbroadcast(1, grad, clamp_max(x, 0)) : Tensor();
    if (!needs_grad(0)) return {{}, dslope};
    if (!is_grad_enabled()) return {fused(Formula::leaky_relu_backward, grad, x, slope), dslope};
    return {where(x > 0, grad, chain(grad, slope)), dslope};
  }
};

// y = x where x > 0, and elsewhere a function of x that is scaled by a number.
template <Formula Function>
class Rectifier : public Operator {
 public:
  explicit Rectifier(double scale) : scale_(scale) {}

  Tensor forward(Inputs in) final {
    const Array& x = in[0].array();
    save(in[0]);
    return Tensor(kernels::map(Function, x, kernels::number(scale_, x.dtype())), in[0].lod());
  }

 protected:
  Tensor fused_backward(Formula formula, const Tensor& grad) const {
    return fused(formula, grad, saved(0), detail::to_tensor(scale_, grad.dtype()));
  }

  double scale_;
};

struct LeakyRelu final : Rectifier<Formula::leaky_relu> {
  using Rectifier::Rectifier;
  std::string_view name() const override { return "LeakyRelu"; }
  Gradients backward(const Tensor& grad) override {
    if (!is_grad_enabled()) return {fused_backward(Formula::leaky_relu_backward, grad)};
    return {where(saved(0) > 0, grad, grad * scale_)};
  }
};

struct Elu final : Rectifier<Formula::elu> {
  using Rectifier::Rectifier;
  std::string_view name() const override { return "Elu"; }

  Gradients backward(const Tensor& grad) override {
    if (!is_grad_enabled()) return {fused_backward(Formula::elu_backward, grad)};
    const Tensor x = saved(0);
    const Tensor positive = x > 0;
    // The inner `where` keeps an overflow on the unused side out of the second derivative.
    return {where(positive, grad, chain(grad * scale_, exp(where(positive, 0, x))))};
  }
};

}  // namespace

Tensor tanh(const Tensor& x) { return unary<Tanh>(x); }
Tensor sigmoid(const Tensor& x) { return unary<Sigmoid>(x); }
Tensor relu(const Tensor& x) { return detail::is_ready(&x) ? unary<Relu>(x) : perform<Relu>({x}); }
Tensor leaky_relu(const Tensor& x, double slope) {
  return perform<LeakyRelu>({to_floating(x)}, slope);
}
Tensor elu(const Tensor& x, double alpha) { return perform<Elu>({to_floating(x)}, alpha); }
Tensor gelu(const Tensor& x) { return unary<Gelu>(x); }
Tensor silu(const Tensor& x) { return unary<Silu>(x); }
Tensor softplus(const Tensor& x) { return unary<Softplus>(x); }
Tensor gelu_tanh(const Tensor& x) { return unary<GeluTanh>(x); }
Tensor log_sigmoid(const Tensor& x) { return unary<LogSigmoid>(x); }
Tensor hardsigmoid(const Tensor& x) { return unary<Hardsigmoid>(x); }
Tensor hardswish(const Tensor& x) { return unary<Hardswish>(x); }

Tensor prelu(const Tensor& x, const Tensor& slope) {
  const Inputs in = detail::promote_all("prelu", {to_floating(x), slope});
  const bool is_shared = slope.numel() == 1;
  if (slope.rank() > 1 || (!is_shared && (x.rank() < 2 || slope.numel() != x.size(1)))) {
    throw ShapeError(
        "prelu: the slope is {}; it must be one number, or one for each index of "
        "axis 1 of {}",
        slope.shape(), x.shape());
  }
  return perform<Prelu>({in[0], is_shared ? reshape(in[1], {}) : align_axis(in[1], x, 1)});
}

detail::Entries detail::activation_ops() {
  return {
      {"Elu", "dx = where(x > 0, g, g * alpha * exp(x))",
       unary_samples([](const Inputs& in) { return elu(in[0], 0.7); })},
      {"Gelu", "dx = g * (cdf(x) + x * pdf(x)), of the standard normal", unary_samples(gelu)},
      {"GeluTanh", "dx = g * s * (1 + (1 - s) * x * u'), with s = sigmoid(u) and u a cubic in x",
       unary_samples(gelu_tanh)},
      {"Hardsigmoid", "dx = where(-3 < x < 3, g / 6, 0)", unary_samples(hardsigmoid, {-4, 4})},
      {"Hardswish", "dx = g * (x / 3 + 1 / 2) between -3 and 3, 0 below, and g above",
       unary_samples(hardswish, {-4, 4})},
      {"LogSigmoid", "dx = g * sigmoid(-x)", unary_samples(log_sigmoid)},
      {"Prelu",
       "dx = where(x > 0, g, g * slope), dslope = sum_to(g * minimum(x, 0), slope)",
       {{prelu, {{2, 3, 4}, {3}}}, {prelu, {{9}, {1}}}, {prelu, {{0, 3}, {3}}}}},
      {"LeakyRelu", "dx = where(x > 0, g, g * slope)",
       unary_samples([](const Inputs& in) { return leaky_relu(in[0], 0.1); })},
      {"Relu", "dx = where(y > 0, g, 0)", unary_samples(relu)},
      {"Sigmoid", "dx = g * y * (1 - y)", unary_samples(sigmoid)},
      {"Silu", "dx = g * s * (1 + x * (1 - s)), with s = sigmoid(x)", unary_samples(silu)},
      {"Softplus", "dx = g * sigmoid(x)", unary_samples(softplus)},
      {"Tanh", "dx = g * (1 - y^2)", unary_samples(tanh)},
      {"TanhGradient", "of a * (1 - y^2): da = g * (1 - y^2), dy = -2 * g * a * y",
       unary_samples([](const Inputs& in) { return perform<TanhGradient>({in[0], tanh(in[0])}); })},
  };
}

}  // namespace spool
