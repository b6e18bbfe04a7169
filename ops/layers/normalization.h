#pragma once

#include <spool/autograd/tensor.h>
#include <spool/ops/elementwise/operand.h>

namespace spool {

// These take floating tensors and keep x's LoD. A weight or a bias may be left out, or be `{}`.

/// (x - mean) / sqrt(variance + eps) * weight + bias. The mean and the variance are over x's last
/// axes: those that the weight and the bias have, or without them the last one.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// x / sqrt(mean(x^2) + eps) * weight, over the same axes.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, double eps = 1e-6);

/// x is [batch, channels, ...], and the weight and the bias are [channels]. Each sample's channels
/// are cut into equal groups, and each group has its own mean and variance.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

struct BatchNormOptions {
  bool training = false;  ///< uses the batch's statistics, and moves the running ones towards them
  double momentum = 0.1;  ///< the share of the way that they move
  double eps = 1e-5;
};

/// x is [batch, channels, ...], and the others are [channels]. Each channel has its own mean and
/// variance. Training writes the running ones in place, unless both are `{}`, and refuses a batch
/// with one value for each channel.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  BatchNormOptions options = {});

namespace detail {
/// The momentum may be a tensor of rank 0, so that a count of batches can stay on its device.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, const Operand& momentum,
                  double eps);
}  // namespace detail

}  // namespace spool
