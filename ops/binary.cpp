#include <spool/ops/detail/pairwise.h>
#include <spool/ops/detail/product_rule.h>

#include <optional>

namespace spool {
namespace {

using detail::broadcast_lod;
using detail::choose;
using detail::combine;
using detail::operands;
using detail::ResultKind;

class Add final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Add"; }

  Tensor forward(Inputs in) override { return combine("add", Formula::add, in); }

  Gradients backward(const Tensor& grad) override {
    return {unbroadcast(0, grad), unbroadcast(1, grad)};
  }
};

class Sub final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Sub"; }

  Tensor forward(Inputs in) override {
    if (in[0].dtype() == DType::boolean)
      throw DTypeError("sub: both operands are bool. Use logical_xor, or cast one.");
    return combine("sub", Formula::subtract, in);
  }

  Gradients backward(const Tensor& grad) override {
    return {unbroadcast(0, grad), needs_grad(1) ? -unbroadcast(1, grad) : Tensor()};
  }
};

template <Formula Product>
class Mul final : public detail::ProductRule {
 public:
  static constexpr Formula formula = Product;

  std::string_view name() const override { return "Mul"; }

  Tensor forward(Inputs in) override {
    save(needs_grad(1) ? in[0] : Tensor());
    save(needs_grad(0) ? in[1] : Tensor());
    return combine("mul", Product, in);
  }

  Gradients backward(const Tensor& grad) override { return product_rule(grad, saved(0), saved(1)); }
};

template <Formula Quotient>
class Div final : public BroadcastOperator {
 public:
  static constexpr Formula formula = Quotient;

  std::string_view name() const override { return "Div"; }

  Tensor forward(Inputs in) override {
    save(needs_grad(1) ? in[0] : Tensor());
    save(in[1]);
    return combine("div", Quotient, in);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor b = saved(1);
    const Tensor scaled = chain_divide(grad, b);
    if (!needs_grad(1)) return {unbroadcast(0, scaled), {}};
    const Tensor y = perform<Div>({saved(0), b});
    if (Quotient == Formula::divide) return {unbroadcast(0, scaled), -unbroadcast(1, scaled, y)};
    return {unbroadcast(0, scaled), -unbroadcast(1, chain_divide(chain(grad, y), b))};
  }
};

class Pow final : public BroadcastOperator {
 public:
  explicit Pow(std::optional<double> plain_exponent) : plain_exponent_(plain_exponent) {}

  std::string_view name() const override { return "Pow"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    // As a product, a square can share a fused kernel.
    return plain_exponent_ == 2 ? combine("pow", Formula::multiply, {in[0], in[0]})
                                : combine("pow", Formula::pow, in);
  }

  // At a = 0 the formulas meet 0 * infinity where the true derivatives are 0.
  Gradients backward(const Tensor& grad) override {
    const Tensor a = saved(0);
    const Tensor b = saved(1);
    if (plain_exponent_) {
      const double power = *plain_exponent_;
      if (power == 0) return {unbroadcast(0, zeros_like(grad)), {}};
      return {unbroadcast(0, chain(grad, power * (power == 2 ? a : pow(a, power - 1)))), {}};
    }
    const Tensor at_zero = equal(a, 0);
    return {unbroadcast(0,
                        [&] {
                          return chain(chain(grad, b),
                                       pow(where(logical_and(at_zero, equal(b, 0)), 1, a), b - 1));
                        }),
            unbroadcast(1, [&] {
              return chain(chain(grad, pow(a, b)), log(where(logical_and(at_zero, b >= 0), 1, a)));
            })};
  }

 private:
  std::optional<double> plain_exponent_;
};

class Atan2 final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Atan2"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return combine("atan2", Formula::atan2, in);
  }

  Gradients backward(const Tensor& grad) override {
    // In units of the larger, so that the squares stay in range.
    const Tensor larger = maximum(abs(saved(0).detach()), abs(saved(1).detach()));
    const Tensor at_origin = equal(larger, 0);
    const Tensor unit = where(logical_or(at_origin, isinf(larger)), 1, larger);
    const Tensor y = saved(0) / unit;
    const Tensor x = saved(1) / unit;
    const Tensor scaled =
        chain_divide(chain_divide(grad, where(at_origin, 1, x * x + y * y)), unit);
    return {unbroadcast(0, scaled, x), unbroadcast(1, scaled, -y)};
  }
};

template <Formula Choice>
class Extremum final : public BroadcastOperator {
  static constexpr bool larger = Choice == Formula::maximum;

 public:
  std::string_view name() const override { return larger ? "Maximum" : "Minimum"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return combine(larger ? "maximum" : "minimum", Choice, in);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor a = saved(0);
    const Tensor b = saved(1);
    const Tensor shared = where(equal(a, b), grad / 2, grad);
    return {unbroadcast(0, [&] { return where(larger ? a < b : a > b, 0, shared); }),
            unbroadcast(1, [&] { return where(larger ? a > b : a < b, 0, shared); })};
  }
};

class Where final : public BroadcastOperator {
 public:
  std::string_view name() const override { return "Where"; }

  Tensor forward(Inputs in) override {
    const Tensor& condition = in[0];
    if (condition.dtype() != DType::boolean) {
      throw DTypeError("where: the condition is {}, not bool. Compare it, as in x > 0.",
                       condition.dtype());
    }
    const Shape values = detail::broadcast_shapes("where", in[1].shape(), in[2].shape());
    const Shape shape = detail::broadcast_shapes("where", condition.shape(), values);
    save_constant(condition);
    return Tensor(kernels::where(condition.array(), in[1].array(), in[2].array()),
                  broadcast_lod("where", in, shape));
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor condition = saved(0);
    return {{}, unbroadcast(1, [&] { return where(condition, grad, 0); }), unbroadcast(2, [&] {
              return where(condition, 0, grad);
            })};
  }
};

template <class Op>
Tensor arithmetic(std::string_view op, const Operand& a, const Operand& b, auto... kind) {
  const bool are_ready = a.is_tensor() && b.is_tensor() && detail::is_ready(&a.tensor()) &&
                         detail::is_ready(&b.tensor()) && a.dtype() == b.dtype();
  return are_ready ? detail::perform_ready<Op>(a.tensor(), &b.tensor())
                   : perform<Op>(operands(op, a, b, kind...));
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) { return arithmetic<Add>("add", a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return arithmetic<Sub>("sub", a, b); }
Tensor operator*(const Operand& a, const Operand& b) {
  return arithmetic<Mul<Formula::multiply>>("mul", a, b);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return arithmetic<Div<Formula::divide>>("div", a, b, ResultKind::floating);
}

Tensor detail::chain(const Tensor& grad, const Tensor& slope) {
  return perform<Mul<Formula::chain>>(operands("mul", grad, slope));
}
Tensor detail::chain_divide(const Tensor& grad, const Tensor& by) {
  return perform<Div<Formula::chain_divide>>(operands("div", grad, by));
}

Tensor detail::weigh(const Tensor& terms, const Tensor& weights) {
  return perform<Mul<Formula::weigh>>(operands("mul", terms, weights));
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const Inputs in = operands("pow", base, exponent);
  // The power wraps around like any product, but its exponent must not.
  if (detail::may_wrap(exponent, in[0].dtype()))
    return cast(pow(cast(in[0], DType::i64), exponent), in[0].dtype());
  if (exponent.is_tensor()) return perform<Pow>(in, std::optional<double>());
  const auto power = exponent.number().to<double>();
  if (power < 0 && !is_floating(in[0].dtype())) {
    throw ValueError("pow: {} cannot be raised to the negative power {}. Use cast(x, DType::f32).",
                     in[0].dtype(), power);
  }
  return perform<Pow>(in, std::optional(power));
}

Tensor atan2(const Operand& y, const Operand& x) {
  return perform<Atan2>(operands("atan2", y, x, ResultKind::floating));
}

Tensor maximum(const Operand& a, const Operand& b) {
  return choose("maximum", a, b,
                [](const Inputs& in) { return perform<Extremum<Formula::maximum>>(in); });
}

Tensor minimum(const Operand& a, const Operand& b) {
  return choose("minimum", a, b,
                [](const Inputs& in) { return perform<Extremum<Formula::minimum>>(in); });
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return choose("where", a, b,
                [&](const Inputs& in) { return perform<Where>({condition, in[0], in[1]}); });
}

detail::Entries detail::binary_ops() {
  const auto chosen = [](const Operand& a, const Operand& b) { return where(a > 0, a, b); };
  return {
      {"Add", "da = sum_to(g, a), db = sum_to(g, b)", binary_samples(spool::operator+)},
      {"Sub", "da = sum_to(g, a), db = -sum_to(g, b)", binary_samples(spool::operator-)},
      {"Mul", "da = sum_to(g * b, a), db = sum_to(g * a, b)", binary_samples(spool::operator*)},
      {"Div", "da = sum_to(g / b, a), db = -sum_to(g * a / b^2, b)",
       binary_samples(spool::operator/, {0.5, 2})},
      {"Pow", "da = sum_to(g * b * a^(b - 1), a), db = sum_to(g * a^b * log(a), b)",
       binary_samples(pow, {0.5, 2})},
      {"Atan2", "dy = sum_to(g * x / r^2, y), dx = -sum_to(g * y / r^2, x), with r^2 = x^2 + y^2",
       binary_samples(atan2, {0.5, 2})},
      {"Maximum", "g goes to the larger operand, and half to each in a tie",
       binary_samples(maximum)},
      {"Minimum", "g goes to the smaller operand, and half to each in a tie",
       binary_samples(minimum)},
      {"Where", "da = sum_to(where(c, g, 0), a), db = sum_to(where(c, 0, g), b)",
       binary_samples(chosen)},
  };
}

}  // namespace spool
