// Normalizations.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

double epsilon(Binding& node) { return node.real("epsilon", 1e-5F); }

// spool never works statistics out in less than float32.
void pass_over_stash_type(Binding& node) { node.pass_over("stash_type"); }

Action batch_normalization(Binding& node) {
  node.require_opset(7);
  if (!node.flag("spatial", true)) node.refuse("with statistics for each pixel");
  node.mark(Use::statistic, {3, 4});
  const double eps = epsilon(node), kept = node.real("momentum", 0.9F);
  const bool trains = node.flag("training_mode");
  if (!trains && (node.has_output(1) || node.has_output(2)))
    node.refuse("with statistics as outputs, but no training_mode");
  return [=](const Arguments& in) -> Results {
    const Tensor x = in[0], old_mean = in[3].detach(), old_variance = in[4].detach();
    if (!trains || !in.mode().is_training)
      return {batch_norm(x, old_mean, old_variance, in[1], in[2], {.eps = eps}), in[3], in[4]};

    const Tensor y = batch_norm(x, {}, {}, in[1], in[2], {.training = true, .eps = eps});
    std::vector<int> axes = axes_from(1, x);
    axes[0] = 0;
    const Tensor new_mean = lerp(mean(x.detach(), axes), old_mean, kept);
    const Tensor new_variance = lerp(var(x.detach(), axes, false, 0), old_variance, kept);
    in.update(3, new_mean);
    in.update(4, new_variance);
    return {y, new_mean, new_variance};
  };
}

Action instance_normalization(Binding& node) {
  return [eps = epsilon(node)](const Arguments& in) {
    return group_norm(in[0], in[0].size(1), in[1], in[2], eps);
  };
}

// Before opset 21, the scale and the bias have an element for each group.
Action group_normalization(Binding& node) {
  pass_over_stash_type(node);
  const int64_t groups = node.integer("num_groups", {}, 1);
  return [=, eps = epsilon(node), by_group = node.opset() < 21](const Arguments& in) {
    const auto by_channel = [&](const Tensor& list) {
      return by_group ? repeat_interleave(list, in[0].size(1) / groups, 0) : list;
    };
    return group_norm(in[0], groups, by_channel(in[1]), by_channel(in[2]), eps);
  };
}

// A scale or a bias broadcasts to x, but spool's ops take one in just the normalized axes' shape.
class Trailing {
 public:
  Trailing(const Tensor& x, int axis)
      : axes(axes_from(resolve_axis("axis", axis, x.rank()), x)),
        shape(x.shape().between(axes[0], x.rank())) {}

  bool fits(const Tensor& x) const { return !x.defined() || x.shape() == shape; }

  std::vector<int> axes;
  Shape shape;
};

Action layer_normalization(Binding& node) {
  pass_over_stash_type(node);
  const bool gives_statistics = node.has_output(1) || node.has_output(2);
  return [=, axis = node.axis(-1), eps = epsilon(node)](const Arguments& in) -> Results {
    const Tensor x = in[0], scale = in[1], bias = in[2];
    const Trailing last(x, axis);
    Tensor y;
    if (last.fits(scale) && last.fits(bias)) {
      y = layer_norm(x, scale, bias, eps);
    } else {
      y = layer_norm(x, ones(last.shape, x.dtype()), {}, eps) * scale;
      if (bias.defined()) y = y + bias;
    }
    if (!gives_statistics) return y;
    const Tensor wide = cast(x, arithmetic_dtype(x.dtype()));
    return {y, mean(wide, last.axes, true), rsqrt(var(wide, last.axes, true, 0) + eps)};
  };
}

Action rms_normalization(Binding& node) {
  pass_over_stash_type(node);
  return [axis = node.axis(-1), eps = epsilon(node)](const Arguments& in) {
    const Trailing last(in[0], axis);
    if (last.fits(in[1])) return rms_norm(in[0], in[1], eps);
    return rms_norm(in[0], ones(last.shape, in.dtype(0)), eps) * in[1];
  };
}

Action lp_normalization(Binding& node) {
  const int64_t p = node.integer("p", 2, 1);
  if (p > 2) node.refuse("with a p above 2");
  return [=, axis = node.axis(-1)](const Arguments& in) {
    const Tensor length = p == 1 ? sum(abs(in[0]), axis, true) : norm(in[0], axis, true);
    return in[0] / where(length > 0, length, 1);
  };
}

Action mean_variance_normalization(Binding& node) {
  const Integers listed = node.has("axes") ? node.integers("axes") : Integers{0, 2, 3};
  return [=](const Arguments& in) {
    const Tensor x = in[0];
    const std::vector<int> axes = axes_or_all(listed, x);
    return (x - mean(x, axes, true)) / (stddev(x, axes, true, 0) + 1e-9);
  };
}

Action local_response_normalization(Binding& node) {
  const int64_t size = node.integer("size", {}, 1);
  const double alpha = node.real("alpha", 1e-4F), beta = node.real("beta", 0.75F);
  return [=, bias = node.real("bias", 1)](const Arguments& in) {
    const Tensor x = in[0];
    const int64_t channels = x.size(1);
    const int64_t before = std::min((size - 1) / 2, channels), after = std::min(size / 2, channels);
    const Tensor squares = pad(square(x), 1, before, after);
    Tensor total = slice(squares, 1, 0, channels);
    for (int64_t i = 1; i <= before + after; ++i)
      total = total + slice(squares, 1, i, i + channels);
    return x * pow(bias + alpha / size * total, -beta);
  };
}

}  // namespace

Entries normalization_entries() {
  return {
      {"BatchNormalization", {5, 5, 3}, batch_normalization, "training before opset 14"},
      {"GroupNormalization", {3}, group_normalization},
      {"InstanceNormalization", {3}, instance_normalization},
      {"LRN", {1}, local_response_normalization},
      {"LayerNormalization", {2, 3, 3}, layer_normalization},
      {"LpNormalization", {1}, lp_normalization},
      {"MeanVarianceNormalization", {1}, mean_variance_normalization},
      {"RMSNormalization", {2}, rms_normalization},
  };
}

}  // namespace spool::detail::onnx::importing
