#pragma once

#include <spool/nn/module.h>

#include <optional>

namespace spool::nn {

// Weights start at 1 and biases at 0. One that an option leaves out is undefined.

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;  ///< whether there are any parameters
  bool bias = true;
};

/// layer_norm() over the last axis, or over the last axes of the given shape.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(int64_t features, LayerNormOptions options = {})
      : LayerNorm(Shape{features}, options) {}
  explicit LayerNorm(const Shape& features, LayerNormOptions options = {});
  Tensor forward(const Tensor& x) override;

  Tensor weight, bias;

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}, {"bias", &bias}}; }

  Shape features_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = {};  ///< by default, the machine epsilon of the input's dtype
  bool elementwise_affine = true;  ///< whether there is a weight
};

/// rms_norm() over the last axis, or over the last axes of the given shape.
class RMSNorm : public Layer {
 public:
  explicit RMSNorm(int64_t features, RMSNormOptions options = {})
      : RMSNorm(Shape{features}, options) {}
  explicit RMSNorm(const Shape& features, RMSNormOptions options = {});
  Tensor forward(const Tensor& x) override;

  Tensor weight;

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}}; }

  Shape features_;
  std::optional<double> eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;  ///< whether there are a weight and a bias
};

/// group_norm() on [batch, channels, ...].
class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t groups, int64_t channels, GroupNormOptions options = {});
  Tensor forward(const Tensor& x) override;

  Tensor weight, bias;

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}, {"bias", &bias}}; }

  int64_t groups_, channels_;
  double eps_;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  bool affine = false;  ///< whether there are a weight and a bias
};

/// Gives each channel of each sample in [batch, channels, ...] its own mean and variance. It keeps
/// no running statistics.
struct InstanceNorm : GroupNorm {
  explicit InstanceNorm(int64_t channels, InstanceNormOptions options = {})
      : GroupNorm(channels, channels, {options.eps, options.affine}) {}
  Tensor forward(const Tensor& x) override;
};

struct BatchNormLayerOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< with none, all batches so far count alike
  bool affine = true;                    ///< whether there are a weight and a bias
  bool track_running_stats = true;       ///< without, eval mode uses the batch's statistics too
};

/// What BatchNorm1d and BatchNorm2d share. Training mode uses the batch's statistics and keeps
/// running averages of them, which eval mode uses.
class BatchNorm : public Layer {
 public:
  Tensor forward(const Tensor& x) override;

  Tensor weight, bias;
  Tensor running_mean, running_var, num_batches_tracked;  ///< buffers

 protected:
  BatchNorm(int dimensions, int64_t channels, BatchNormLayerOptions options);

 private:
  detail::Members public_tensors() override {
    return {{"weight", &weight},
            {"bias", &bias},
            {"running_mean", &running_mean, true},
            {"running_var", &running_var, true},
            {"num_batches_tracked", &num_batches_tracked, true}};
  }

  int dimensions_;
  int64_t channels_;
  BatchNormLayerOptions options_;
};

/// On [batch, channels] or [batch, channels, length]. The rows of a LoD tensor are one batch.
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(int64_t channels, BatchNormLayerOptions options = {})
      : BatchNorm(1, channels, options) {}
};

/// On [batch, channels, height, width].
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(int64_t channels, BatchNormLayerOptions options = {})
      : BatchNorm(2, channels, options) {}
};

}  // namespace spool::nn
