#include <spool/core/kernels/fast_paths/layers/softmax.h>
#include <spool/ops/detail/elementwise.h>
#include <spool/ops/reducing/detail/reducing.h>
#include <spool/ops/reducing/softmax.h>

namespace spool {
namespace {

using kernels::Reducer;

using detail::Reducing;

struct Softmax final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "Softmax"; }

  Tensor forward(Inputs in) override {
    Tensor y = finish(kernels::softmax(in[0].array(), collapsed_, false), in[0]);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    if (is_grad_enabled()) return {y * (grad - total(grad * y))};
    const Tensor dot(kernels::multiply_and_sum(grad.array(), y.array(), collapsed_));
    return {fused(Formula::softmax_backward, grad, y, dot)};
  }
};

struct LogSoftmax final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "LogSoftmax"; }

  Tensor forward(Inputs in) override {
    Tensor y = finish(kernels::softmax(in[0].array(), collapsed_, true), in[0]);
    save(y);
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    const Tensor y = saved(0);
    if (is_grad_enabled()) return {grad - exp(y) * total(grad)};
    return {fused(Formula::log_softmax_backward, grad, y, total(grad))};
  }
};

struct LogSumExp final : Reducing {
  using Reducing::Reducing;
  std::string_view name() const override { return "LogSumExp"; }

  Tensor forward(Inputs in) override {
    const Array peak = collapse(Reducer::max, in[0].array());
    const Array sum =
        collapse(Reducer::sum, kernels::map(Formula::shifted_exp, in[0].array(), peak));
    save(in[0]);
    return finish(kernels::map(Formula::shifted_log, sum, peak), in[0]);
  }

  Gradients backward(const Tensor& grad) override;
};

Gradients LogSumExp::backward(const Tensor& grad) {
  std::vector<int> axes;
  for (int axis = 0; axis < collapsed_.rank(); ++axis) {
    if (axes_.contains(axis)) axes.push_back(axis);
  }
  const Tensor x = saved(0);
  return {restore(grad) * perform<Softmax>({x}, "logsumexp", x.shape(), Axes(axes), true)};
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) {
  return perform<Softmax>({detail::to_floating(x)}, "softmax", x.shape(), Axes(axis), true);
}

Tensor log_softmax(const Tensor& x, int axis) {
  return perform<LogSoftmax>({detail::to_floating(x)}, "log_softmax", x.shape(), Axes(axis), true);
}

Tensor logsumexp(const Tensor& x) { return logsumexp(x, Axes::all(x.rank())); }

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return perform<LogSumExp>({detail::to_floating(x)}, "logsumexp", x.shape(), Axes(axes), keepdims);
}

detail::Entries detail::softmax_ops() {
  const auto samples = [](Tensor (*op)(const Tensor&, int)) {
    const auto last = [op](const Tensor& x) { return op(x, -1); };
    const auto first = [op](const Tensor& x) { return op(x, 0); };
    return std::vector<Sample>{
        {last, {{3, 9}}}, {first, {{3, 2, 2}}}, {last, {Shape()}}, {last, {{2, 0}}}};
  };
  return {
      {"LogSoftmax", "dx = g - exp(y) * sum(g, axis)", samples(log_softmax)},
      {"LogSumExp", "dx = g * softmax(x, axes)", reduction_samples(logsumexp)},
      {"Softmax", "dx = y * (g - sum(g * y, axis))", samples(softmax)},
  };
}

}  // namespace spool
