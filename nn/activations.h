#pragma once

#include <spool/nn/module.h>
#include <spool/ops/activations.h>
#include <spool/ops/softmax.h>
#include <spool/ops/views.h>

namespace spool::nn {

// Ops without parameters, as layers for a Sequential.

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

/// Merges all axes but the batch's.
struct Flatten : Layer {
  Tensor forward(const Tensor& x) override { return flatten(x, 1); }
};

}  // namespace spool::nn
