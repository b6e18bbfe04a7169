#include <spool/autograd/detail/write.h>
#include <spool/autograd/state.h>
#include <spool/nn/layers/normalization.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/layers/normalization.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

#include <limits>

namespace spool::nn {
namespace {

Shape checked_norm_features(std::string_view module, const Shape& features) {
  if (features.empty() || std::ranges::min(features) < 0) {
    throw ShapeError("{}: the features are {}; they need an axis, and no negative size", module,
                     features);
  }
  return features;
}

void require_last_axes(std::string_view module, const Tensor& x, const Shape& features) {
  if (features.empty()) detail::refuse_moved(module);
  const int first = x.rank() - features.rank();
  if (first < 0 || x.shape().between(first, x.rank()) != features)
    throw ShapeError("{}: the input is {}, but must end in {}", module, x.shape(), features);
}

// The ops tell by the weight which axes are meant.
Tensor weight_or_ones(const Tensor& weight, const Tensor& x, const Shape& features) {
  const UseDevice here(x.device());
  return weight.defined() ? weight : ones(features, x.dtype());
}

}  // namespace

LayerNorm::LayerNorm(const Shape& features, LayerNormOptions options)
    : features_(checked_norm_features("LayerNorm", features)), eps_(options.eps) {
  if (!options.elementwise_affine) return;
  weight = parameter("weight", ones(features));
  if (options.bias) bias = parameter("bias", zeros(features));
}

Tensor LayerNorm::forward(const Tensor& x) {
  require_last_axes("LayerNorm", x, features_);
  return layer_norm(x, weight_or_ones(value_of(weight), x, features_), value_of(bias), eps_);
}

RMSNorm::RMSNorm(const Shape& features, RMSNormOptions options)
    : features_(checked_norm_features("RMSNorm", features)), eps_(options.eps) {
  if (options.elementwise_affine) weight = parameter("weight", ones(features));
}

Tensor RMSNorm::forward(const Tensor& x) {
  require_last_axes("RMSNorm", x, features_);
  const double machine = detail::dispatch_floating(
      detail::arithmetic_dtype(detail::floating(x.dtype())),
      []<class T>() -> double { return std::numeric_limits<T>::epsilon(); });
  return rms_norm(x, weight_or_ones(value_of(weight), x, features_), eps_.value_or(machine));
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, GroupNormOptions options)
    : groups_(groups), channels_(channels), eps_(options.eps) {
  if (groups < 1 || channels < 0 || channels % groups != 0)
    throw ShapeError("GroupNorm: {} channels do not divide into {} groups", channels, groups);
  if (!options.affine) return;
  weight = parameter("weight", ones({channels}));
  bias = parameter("bias", zeros({channels}));
}

Tensor GroupNorm::forward(const Tensor& x) {
  require_not_moved();
  if (x.rank() < 2 || x.size(1) != channels_) {
    throw ShapeError("GroupNorm: the input is {}, but must be [batch, {}, ...]", x.shape(),
                     channels_);
  }
  return group_norm(x, groups_, value_of(weight), value_of(bias), eps_);
}

Tensor InstanceNorm::forward(const Tensor& x) {
  if (x.rank() < 3) {
    throw ShapeError("InstanceNorm: the input is {}, but needs an axis after [batch, channels]",
                     x.shape());
  }
  return GroupNorm::forward(x);
}

BatchNorm::BatchNorm(int dimensions, int64_t channels, BatchNormLayerOptions options)
    : dimensions_(dimensions), channels_(channels), options_(options) {
  if (channels < 0)
    throw ShapeError("BatchNorm{}d: the count of channels, {}, is negative", dimensions, channels);
  if (options.affine) {
    weight = parameter("weight", ones({channels}));
    bias = parameter("bias", zeros({channels}));
  }
  if (options.track_running_stats) {
    running_mean = buffer("running_mean", zeros({channels}));
    running_var = buffer("running_var", ones({channels}));
    num_batches_tracked = buffer("num_batches_tracked", zeros({}, DType::i64));
  }
}

Tensor BatchNorm::forward(const Tensor& x) {
  require_not_moved();
  const bool right_rank = x.rank() == dimensions_ + 2 || (dimensions_ == 1 && x.rank() == 2);
  if (!right_rank || x.size(1) != channels_) {
    throw ShapeError("BatchNorm{}d: the input is {}, but must be [batch, {}, {}", dimensions_,
                     x.shape(), channels_,
                     dimensions_ == 1 ? "length], or without the length" : "height, width]");
  }
  const bool tracking = is_training() && options_.track_running_stats;
  const bool training = is_training() || !options_.track_running_stats;
  Tensor y;
  if (tracking && !options_.momentum) {
    const Tensor share = 1 / cast(num_batches_tracked + 1, running_mean.dtype());
    y = detail::batch_norm(x, running_mean, running_var, value_of(weight), value_of(bias), training,
                           share, options_.eps);
  } else {
    y = batch_norm(x, running_mean, running_var, value_of(weight), value_of(bias),
                   {training, options_.momentum.value_or(1), options_.eps});
  }
  const detail::OwnWritesOnly runs_once(false);
  if (tracking && !detail::Replaying::active()) num_batches_tracked += 1;
  return y;
}

}  // namespace spool::nn
