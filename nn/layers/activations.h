#pragma once

#include <spool/nn/module.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/reducing/softmax.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/views.h>

namespace spool::detail {

template <Tensor (*Op)(const Tensor&)>
struct OpLayer : nn::Layer {
  Tensor forward(const Tensor& x) override { return Op(x); }
};

/// For an op that takes one setting.
template <class Setting, Tensor (*Op)(const Tensor&, Setting)>
class OpLayerWith : public nn::Layer {
 public:
  explicit OpLayerWith(Setting setting) : setting_(setting) {}
  Tensor forward(const Tensor& x) override { return Op(x, setting_); }

 private:
  Setting setting_;
};

}  // namespace spool::detail

namespace spool::nn {

// Ops as layers for a Sequential.

struct ReLU : detail::OpLayer<relu> {};
struct Tanh : detail::OpLayer<tanh> {};
struct Sigmoid : detail::OpLayer<sigmoid> {};
struct GELU : detail::OpLayer<gelu> {};
struct SiLU : detail::OpLayer<silu> {};
struct Softplus : detail::OpLayer<softplus> {};

struct LeakyReLU : detail::OpLayerWith<double, leaky_relu> {
  explicit LeakyReLU(double slope = 0.01) : OpLayerWith(slope) {}
};

struct ELU : detail::OpLayerWith<double, elu> {
  explicit ELU(double alpha = 1) : OpLayerWith(alpha) {}
};

struct Softmax : detail::OpLayerWith<int, softmax> {
  explicit Softmax(int axis) : OpLayerWith(axis) {}
};

struct LogSoftmax : detail::OpLayerWith<int, log_softmax> {
  explicit LogSoftmax(int axis) : OpLayerWith(axis) {}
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

 private:
  detail::Members public_tensors() override { return {{"weight", &weight}}; }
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
