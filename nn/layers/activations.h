#pragma once

#include <spool/nn/module.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/views.h>

namespace spool::nn {

// Ops as layers for a Sequential.

struct ReLU : Layer {
  Tensor forward(const Tensor& x) override { return relu(x); }
};

struct Tanh : Layer {
  Tensor forward(const Tensor& x) override { return tanh(x); }
};

struct Sigmoid : Layer {
  Tensor forward(const Tensor& x) override { return sigmoid(x); }
};

struct GELU : Layer {
  Tensor forward(const Tensor& x) override { return gelu(x); }
};

struct SiLU : Layer {
  Tensor forward(const Tensor& x) override { return silu(x); }
};

struct Softplus : Layer {
  Tensor forward(const Tensor& x) override { return softplus(x); }
};

class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double slope = 0.01) : slope_(slope) {}
  Tensor forward(const Tensor& x) override { return leaky_relu(x, slope_); }

 private:
  double slope_;
};

class ELU : public Layer {
 public:
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  Tensor forward(const Tensor& x) override { return elu(x, alpha_); }

 private:
  double alpha_;
};

class Softmax : public Layer {
 public:
  explicit Softmax(int axis) : axis_(axis) {}
  Tensor forward(const Tensor& x) override { return softmax(x, axis_); }

 private:
  int axis_;
};

class LogSoftmax : public Layer {
 public:
  explicit LogSoftmax(int axis) : axis_(axis) {}
  Tensor forward(const Tensor& x) override { return log_softmax(x, axis_); }

 private:
  int axis_;
};

/// prelu() with one slope, or one for each channel.
struct PReLU : Layer {
  explicit PReLU(int64_t channels = 1, double initial = 0.25)
      : weight(parameter("weight", full({channels}, initial))) {}
  Tensor forward(const Tensor& x) override {
    require_not_moved();
    return prelu(x, value_of(weight));
  }

  Tensor weight;  ///< [channels]
};

struct Identity : Layer {
  Tensor forward(const Tensor& x) override { return x; }
};

/// Any function as a layer. Tensors that it captures are not among the parameters.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
    if (!function_) throw ValueError("Lambda: the function is empty");
  }
  Tensor forward(const Tensor& x) override {
    if (!function_) spool::detail::refuse_moved("Lambda");
    return function_(x);
  }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// Merges all axes but the batch's.
struct Flatten : Layer {
  Tensor forward(const Tensor& x) override { return flatten(x, 1); }
};

class Unflatten : public Layer {
 public:
  Unflatten(int axis, Shape sizes) : axis_(axis), sizes_(std::move(sizes)) {}
  Tensor forward(const Tensor& x) override { return unflatten(x, axis_, sizes_); }

 private:
  int axis_;
  Shape sizes_;
};

}  // namespace spool::nn
