#include <spool/ops/detail/pairwise.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/elementwise/blends.h>

#include <limits>

namespace spool {
namespace {

template <Formula Choice>
class Bound final : public BroadcastOperator {
  static constexpr bool from_below = Choice == Formula::maximum;

 public:
  std::string_view name() const override { return from_below ? "ClampMin" : "ClampMax"; }

  Tensor forward(Inputs in) override {
    Tensor y = detail::combine(from_below ? "clamp_min" : "clamp_max", Choice, in);
    if (needs_grad(0) || needs_grad(1)) save_constant(from_below ? in[0] < in[1] : in[0] > in[1]);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor outside = saved(0);
    return {unbroadcast(0, [&] { return where(outside, 0, grad); }),
            unbroadcast(1, [&] { return where(outside, grad, 0); })};
  }
};

struct Lerp final : BroadcastOperator {
  std::string_view name() const override { return "Lerp"; }

  Tensor forward(Inputs in) override {
    const Shape ends = detail::broadcast_shapes("lerp", in[0].shape(), in[1].shape());
    const Shape shape = detail::broadcast_shapes("lerp", ends, in[2].shape());
    save(needs_grad(2) ? in[0] : Tensor());
    save(needs_grad(2) ? in[1] : Tensor());
    save(in[2]);
    return Tensor(kernels::map(Formula::lerp, in[0].array(), in[1].array(), in[2].array()),
                  detail::broadcast_lod("lerp", in, shape));
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor weight = saved(2);
    return {unbroadcast(0, grad, 1 - weight), unbroadcast(1, grad, weight),
            needs_grad(2) ? unbroadcast(2, grad, saved(1) - saved(0)) : Tensor()};
  }
};

struct LogAddExp final : BroadcastOperator {
  std::string_view name() const override { return "LogAddExp"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return detail::combine("logaddexp", Formula::logaddexp, in);
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor a = saved(0);
    const Tensor b = saved(1);
    return {unbroadcast(0, [&] { return share(grad, a, b); }),
            unbroadcast(1, [&] { return share(grad, b, a); })};
  }

  // Two equal infinities get half each.
  static Tensor share(const Tensor& grad, const Tensor& own, const Tensor& other) {
    if (!is_grad_enabled()) {
      return Tensor(
          kernels::map(Formula::logaddexp_backward, grad.array(), own.array(), other.array()),
          grad.lod());
    }
    const Tensor tied = equal(own, other) & isinf(own);
    return chain(grad, sigmoid(where(tied, 0, own) - where(tied, 0, other)));
  }
};

}  // namespace

Tensor clamp_min(const Tensor& x, const Operand& low) {
  return detail::choose("clamp_min", x, low,
                        [](const Inputs& in) { return perform<Bound<Formula::maximum>>(in); });
}

Tensor clamp_max(const Tensor& x, const Operand& high) {
  return detail::choose("clamp_max", x, high,
                        [](const Inputs& in) { return perform<Bound<Formula::minimum>>(in); });
}

Tensor clamp(const Tensor& x, Scalar low, const Tensor& high) {
  return clamp_max(clamp_min(x, low), high);
}

Tensor clamp(const Tensor& x, const Tensor& low, Scalar high) {
  return clamp_max(clamp_min(x, low), high);
}

Tensor clamp(const Tensor& x, const Tensor& low, const Tensor& high) {
  return clamp_max(clamp_min(x, low), high);
}

Tensor nan_to_num(const Tensor& x, double nan) {
  if (!is_floating(x.dtype())) return clone(x);
  const double largest = x.dtype() == DType::f16    ? 65504
                         : x.dtype() == DType::bf16 ? 0x1.FEp127
                         : x.dtype() == DType::f32  ? std::numeric_limits<float>::max()
                                                    : std::numeric_limits<double>::max();
  return where(isnan(x), nan, clamp(x, -largest, largest));
}

Tensor lerp(const Tensor& a, const Tensor& b, const Operand& weight) {
  const Inputs ends = detail::operands("lerp", a, b, detail::ResultKind::floating);
  const Inputs first = detail::operands("lerp", ends[0], weight);
  return perform<Lerp>({first[0], cast(ends[1], first[0].dtype()), first[1]});
}

Tensor logaddexp(const Tensor& a, const Tensor& b) {
  return perform<LogAddExp>(detail::operands("logaddexp", a, b, detail::ResultKind::floating));
}

Tensor xlogy(const Tensor& a, const Tensor& b) {
  const Inputs in = detail::operands("xlogy", a, b, detail::ResultKind::floating);
  detail::broadcast_shapes("xlogy", a.shape(), b.shape());
  const Tensor has_no_log = (in[1] <= 0) | equal(in[1], std::numeric_limits<double>::infinity());
  return in[0] * log(where(equal(in[0], 0) & has_no_log, 1, in[1]));
}

detail::Entries detail::blend_ops() {
  const auto mixed = [](const Tensor& a, const Tensor& b, const Tensor& weight) {
    return lerp(a, b, weight);
  };
  return {
      {"ClampMax", "g goes to the bound where x is above it, and otherwise to x",
       binary_samples([](const Operand& a, const Operand& b) { return clamp_max(a.tensor(), b); })},
      {"ClampMin", "g goes to the bound where x is below it, and otherwise to x",
       binary_samples([](const Operand& a, const Operand& b) { return clamp_min(2 + a, b); })},
      {"Lerp",
       "da = sum_to(g * (1 - w), a), db = sum_to(g * w, b), dw = sum_to(g * (b - a), w)",
       {{mixed, {{2, 1, 3}, {4, 1}, {3}}}, {mixed, {{2, 0}, {2, 1}, {}}}}},
      {"LogAddExp",
       "da = sum_to(g * sigmoid(a - b), a), db = sum_to(g * sigmoid(b - a), b)",
       {{logaddexp, {{2, 1, 3}, {4, 1}}}, {logaddexp, {{}, {}}}, {logaddexp, {{2, 0}, {2, 1}}}}},
  };
}

}  // namespace spool
