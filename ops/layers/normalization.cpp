#include <spool/autograd/detail/write.h>
#include <spool/autograd/state.h>
#include <spool/core/kernels/fast_paths/layers/row_norm.h>
#include <spool/core/kernels/fast_paths/squares.h>
#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/layers/normalization.h>

#include <memory>

namespace spool {
namespace {

// y = (x - mean) / sqrt(variance + eps) * weight + bias, where the weight and the bias broadcast
// to x, and so do the statistics, whose shape is `collapsed`.
class Normalizing : public BroadcastOperator {
 public:
  Normalizing(Shape collapsed, bool centred, double eps)
      : collapsed_(std::move(collapsed)), centred_(centred), eps_(eps) {}

  Gradients backward(const Tensor& grad) final {
    const Tensor x = saved(0);
    const Tensor weight = saved(1);
    if (!is_grad_enabled()) {
      Gradients grads = fused_backward(grad, x, weight);
      for (const size_t input : {1, 2}) {
        if (needs_grad(input)) report_reduction(input, x.shape());
      }
      return grads;
    }

    const auto centre = [&](const Tensor& t) {
      return centred_ ? t - sum_to(t / count_in(x), collapsed_) : t;
    };
    const Tensor deviation = centre(centre(x));  // the second takes off what rounding left
    const Tensor unit(kernels::sum_squares(deviation.array(), collapsed_, collapsed_, eps_)[1]);
    const Tensor scale = scale_for(average(square(deviation / unit), x), unit);
    const Tensor standard = deviation * scale;
    const Tensor pull = grad * weight;
    return {(centre(pull) - standard * average(pull * standard, x)) * scale,
            unbroadcast(1, grad, standard), unbroadcast(2, grad)};
  }

 protected:
  virtual Gradients fused_backward(const Tensor& grad, const Tensor& x, const Tensor& weight) = 0;

  /// The mean of terms that stand for x's elements, or of sums of such terms.
  Tensor average(const Tensor& terms, const Tensor& x) const {
    return sum_to(terms, collapsed_) / count_in(x);
  }
  int64_t count_in(const Tensor& x) const {
    return x.numel() == 0 ? 1 : x.numel() / collapsed_.numel();
  }

  /// 1 / sqrt(variance + eps), for the variance of x / unit.
  Tensor scale_for(const Tensor& variance, const Tensor& unit) const {
    // In a large unit, eps underflows.
    const Tensor flat = (variance <= 0) & (unit > 1);
    return where(flat, 1 / std::sqrt(eps_), rsqrt(variance + eps_ / unit / unit) / unit);
  }

  Shape collapsed_;
  bool centred_;
  double eps_;
};

// Over the last axes, with a weight for each element of them: one kernel works row by row.
class RowNormalizing final : public Normalizing {
 public:
  using Normalizing::Normalizing;

  std::string_view name() const override { return centred_ ? "LayerNorm" : "RMSNorm"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    const Shape row = {in[1].numel()};
    const auto [y, statistics] = kernels::row_norm(packed(x, rows(in[1])), packed(in[1], row),
                                                   packed(in[2], row), centred_, eps_);
    save(x);
    save(in[1]);
    save(Tensor(statistics));
    return Tensor(kernels::reshape(y, x.shape()), x.lod());
  }

 private:
  Gradients fused_backward(const Tensor& grad, const Tensor& x, const Tensor& weight) override {
    const auto [dx, dweight, dbias] =
        kernels::row_norm_backward(packed(grad, rows(weight)), packed(x, rows(weight)),
                                   packed(weight, {weight.numel()}), saved(2).array(), centred_);
    return {Tensor(kernels::reshape(dx, x.shape())),
            Tensor(kernels::reshape(dweight, weight.shape())),
            Tensor(kernels::reshape(dbias, weight.shape()))};
  }

  Shape rows(const Tensor& weight) const {
    return {weight.numel() == 0 ? 0 : collapsed_.numel(), weight.numel()};
  }

  static Array packed(const Tensor& x, const Shape& shape) {
    return kernels::reshape(kernels::contiguous(x.array()), shape);
  }
};

struct BatchStatistics {
  Tensor mean, variance;
};

// With a weight for each channel. It works in x's memory order, so channels-last images stay so.
class ChannelNormalizing final : public Normalizing {
 public:
  /// Batch norm has `report` filled, for its running statistics.
  ChannelNormalizing(Shape collapsed, double eps, std::shared_ptr<BatchStatistics> report = {})
      : Normalizing(std::move(collapsed), true, eps), report_(std::move(report)) {}

  std::string_view name() const override { return report_ ? "BatchNorm" : "GroupNorm"; }

  // As in the row kernel, the mean has two parts: as it was summed, and what rounding left over.
  Tensor forward(Inputs in) override {
    const Tensor x(in[0].array());
    // Each pass over x works by channel. By group, its runs in a channels-last image would be
    // short.
    const Shape channels = broadcast_shapes(collapsed_, in[1].shape());
    const auto mean_of = [&](const Tensor& t) {
      return sum_to(Tensor(kernels::mean_in_range(t.array(), channels, count_in(x))), collapsed_);
    };
    const Tensor mean = contiguous(broadcast_to(mean_of(x), channels));
    Tensor y = x - mean;
    const Tensor leftover = mean_of(y);
    const auto [squares, units] = kernels::sum_squares(y.array(), channels, collapsed_, eps_);
    const Tensor unit(units);
    const Tensor variance = maximum(average(Tensor(squares), x) - square(leftover / unit), 0);
    const Tensor scale = scale_for(variance, unit);
    const Tensor gain = scale * in[1];
    y *= gain;
    y += in[2] - leftover * gain;

    for (const Tensor& kept : {in[0], in[1], mean, leftover, scale}) save(kept);
    if (report_) *report_ = {mean + leftover, variance * unit * unit};
    return Tensor(y.array(), in[0].lod());
  }

 private:
  // The composed formula, with all that is constant over a channel's pixels taken out of the sums.
  Gradients fused_backward(const Tensor& grad, const Tensor& x, const Tensor& weight) override {
    const Tensor leftover = saved(3);
    const Tensor scale = saved(4);
    const Shape channels = broadcast_shapes(collapsed_, weight.shape());
    const Tensor dx = x - saved(2);
    const Tensor sum_grad = sum_to(grad, channels);
    const Tensor sum_product(kernels::multiply_and_sum(dx.array(), grad.array(), channels));
    const Tensor sum_standard = (sum_product - leftover * sum_grad) * scale;
    if (needs_grad(0)) {
      // The scale comes last, since its square may be out of range.
      const auto by_channel = [&](const Tensor& t) {
        return contiguous(broadcast_to(t, channels)).array();
      };
      const Tensor stretch = average(sum_standard * weight, x) * scale;
      const Array shift = by_channel(stretch * leftover - average(sum_grad * weight, x));
      const Array slope = by_channel(-stretch);
      const Array& total = dx.array();
      kernels::map_into(total, Formula::add_product, {&shift, &total, &slope});
      kernels::map_into(total, Formula::add_product, {&total, &grad.array(), &weight.array()});
      kernels::update(total, Formula::multiply, by_channel(scale));
    }
    return {dx, unbroadcast(1, sum_standard), unbroadcast(2, sum_grad)};
  }

  std::shared_ptr<BatchStatistics> report_;
};

// {x, weight, bias} in one dtype, with ones and zeros for what is left out.
Inputs norm_inputs(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Shape& features, double eps) {
  if (!(eps >= 0)) throw ValueError("{}: eps is {}; it must not be negative", op, eps);
  const auto given = [&](std::string_view what, const Tensor& parameter, int neutral) {
    if (!parameter.defined())
      return Tensor(kernels::full(features, neutral, x.dtype(), x.device()));
    if (parameter.shape() == features) return parameter;
    throw ShapeError("{}: the {} is {}, but the input {} needs {}", op, what, parameter.shape(),
                     x.shape(), features);
  };
  return detail::promote_all(op, {x, given("weight", weight, 1), given("bias", bias, 0)});
}

Tensor normalize_rows(std::string_view op, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, bool centred, double eps) {
  detail::require_floating(op, x);
  if (x.rank() == 0) throw ShapeError("{}: the input has rank 0, and so no axis to work on", op);
  const int axes = weight.defined() ? weight.rank() : bias.defined() ? bias.rank() : 1;
  const int first = x.rank() - std::clamp(axes, 1, x.rank());
  Shape collapsed = x.shape();
  for (int axis = first; axis < x.rank(); ++axis) collapsed[axis] = 1;
  return perform<RowNormalizing>(
      norm_inputs(op, x, weight, bias, x.shape().between(first, x.rank()), eps), collapsed, centred,
      eps);
}

int64_t count_channels(std::string_view op, const Tensor& x) {
  detail::require_floating(op, x);
  if (x.rank() < 2)
    throw ShapeError("{}: the input is {}, but must be [batch, channels, ...]", op, x.shape());
  return x.size(1);
}

// `shape` with trailing 1s up to `rank`.
Shape followed_by_ones(Shape shape, int rank) {
  while (shape.rank() < rank) shape.push_back(1);
  return shape;
}

void check_running(const Tensor& running, const Tensor& x, bool training) {
  if (!running.defined()) {
    throw ValueError(
        "batch_norm: a running statistic is undefined. Only with {{.training = true}} may they be "
        "left out, and then both.");
  }
  detail::require_floating("batch_norm", running);
  if (running.shape() != Shape{x.size(1)}) {
    throw ShapeError("batch_norm: a running statistic is {}, but the input {} needs [{}]",
                     running.shape(), x.shape(), x.size(1));
  }
  detail::check_reaches("batch_norm", running, x);
  if (training && running.requires_grad())
    throw TapeError("batch_norm: a running statistic requires a gradient, but training writes it");
}

void move_running(Tensor running, const Tensor& target, const Operand& momentum) {
  if (detail::Replaying::active()) return;
  const detail::OwnWritesOnly runs_once(false);
  const Tensor kept = momentum.is_tensor() ? running * (1 - momentum)
                                           : running * (1 - momentum.number().to<double>());
  running.assign(kept + flatten(target) * momentum);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  return normalize_rows("layer_norm", x, weight, bias, true, eps);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  return normalize_rows("rms_norm", x, weight, {}, false, eps);
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const int64_t channels = count_channels("group_norm", x);
  if (groups < 1 || channels % groups != 0) {
    throw ShapeError("group_norm: the {} channels of {} do not divide into {} groups", channels,
                     x.shape(), groups);
  }
  const Inputs in = norm_inputs("group_norm", x, weight, bias, {channels}, eps);
  const Shape grouped = x.shape().with_size(1, channels / groups).with_axis(1, groups);
  const Shape laid = followed_by_ones({groups, channels / groups}, x.rank());
  return reshape(perform<ChannelNormalizing>(
                     {reshape(in[0], grouped), reshape(in[1], laid), reshape(in[2], laid)},
                     followed_by_ones({x.size(0), groups}, grouped.rank()), eps),
                 x.shape());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, BatchNormOptions options) {
  if (options.training && !(options.momentum >= 0 && options.momentum <= 1))
    throw ValueError("batch_norm: the momentum is {}; it must be in 0 .. 1", options.momentum);
  return detail::batch_norm(x, running_mean, running_var, weight, bias, options.training,
                            options.momentum, options.eps);
}

Tensor detail::batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                          const Tensor& weight, const Tensor& bias, bool training,
                          const Operand& momentum, double eps) {
  const int64_t channels = count_channels("batch_norm", x);
  const Inputs in = norm_inputs("batch_norm", x, weight, bias, {channels}, eps);
  const bool tracked = !training || running_mean.defined() || running_var.defined();
  if (tracked) {
    check_running(running_mean, x, training);
    check_running(running_var, x, training);
  }
  const Shape laid = followed_by_ones({1, channels}, x.rank());
  if (!training) {
    if (transcribing()) {
      return transcribe(
          "BatchNormEval", {in[0], in[1], in[2], running_mean, running_var}, {eps}, [&] {
            return batch_norm(x, running_mean, running_var, weight, bias, false, momentum, eps);
          });
    }
    const Tensor gain =
        in[1] * rsqrt(cast(running_var, promote(running_var.dtype(), in[1].dtype())) + eps);
    Tensor y = (x - reshape(running_mean, laid)) * reshape(gain, laid) + reshape(in[2], laid);
    return detail::has_16_bits(in[0]) ? cast(y, in[0].dtype()) : y;
  }

  const int64_t count = x.shape().without_axis(1).numel();
  if (count == 1) {
    throw ShapeError(
        "batch_norm: the input {} has one value for each channel, and so no variance. Use a larger "
        "batch, or eval mode.",
        x.shape());
  }
  const auto normalize = [](const Inputs& own, const Shape& collapsed, double own_eps) {
    const auto batch = std::make_shared<BatchStatistics>();
    const auto run = [&] { return record<ChannelNormalizing>(own, collapsed, own_eps, batch); };
    const Tensor y = transcribing() ? transcribe("BatchNorm", own, {own_eps}, run) : run();
    return Inputs{y, std::exchange(batch->mean, {}), std::exchange(batch->variance, {})};
  };
  const Inputs found = detail::as_one_call({in[0], reshape(in[1], laid), reshape(in[2], laid)},
                                           normalize, laid, eps);
  if (tracked && count > 0) {
    move_running(running_mean, found[1], momentum);
    move_running(running_var, found[2] * count / (count - 1), momentum);
  }
  return found[0];
}

detail::Entries detail::normalization_ops() {
  const auto layer = [](const Inputs& in) { return layer_norm(in[0], in[1], in[2]); };
  const auto rms = [](const Inputs& in) { return rms_norm(in[0], in[1]); };
  const auto group = [](const Inputs& in) { return group_norm(in[0], 2, in[1], in[2]); };
  const auto batch = [](const Inputs& in) {
    return batch_norm(in[0], {}, {}, in[1], in[2], {.training = true});
  };
  const std::string rule =
      "dx = (g w - mean(g w) - z mean(g w z)) / s, dw = sum_to(g z, w), db = sum_to(g, b), with "
      "z = (x - mean(x)) / s";
  const auto by_channel = [](const Function& call) {
    return std::vector<Sample>{
        {call, {{2, 4, 3}, {4}, {4}}}, {call, {{3, 6}, {6}, {6}}}, {call, {{0, 2, 3}, {2}, {2}}}};
  };
  return {
      {"BatchNorm", rule, by_channel(batch)},
      {"GroupNorm", rule, by_channel(group)},
      {"LayerNorm",
       rule,
       {{layer, {{2, 19}, {19}, {19}}},
        {layer, {{2, 2, 3}, {2, 3}, {2, 3}}},
        {layer, {{0, 3}, {3}, {3}}}}},
      {"RMSNorm",
       "dx = (g w - z mean(g w z)) / s, dw = sum_to(g z, w), with z = x / s",
       {{rms, {{2, 19}, {19}}}, {rms, {{3}, {3}}}, {rms, {{2, 0}, {0}}}}},
  };
}

}  // namespace spool
