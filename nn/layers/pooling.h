#pragma once

#include <spool/nn/layers/activations.h>
#include <spool/ops/layers/pooling.h>
#include <spool/ops/layers/resampling.h>
#include <spool/ops/layers/volumes.h>

namespace spool::detail {

template <class Kernel, class Options, Tensor (*Op)(const Tensor&, Kernel, Options)>
class PoolLayer : public nn::Layer {
 public:
  PoolLayer(Kernel kernel, Options options) : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& x) override { return Op(x, kernel_, options_); }

 private:
  Kernel kernel_;
  Options options_;
};

}  // namespace spool::detail

namespace spool::nn {

// The ops that pool or enlarge, as layers for a Sequential.

struct MaxPool1d : detail::PoolLayer<int64_t, Pool1dOptions, max_pool1d> {
  explicit MaxPool1d(int64_t kernel, Pool1dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct MaxPool2d : detail::PoolLayer<Pair, Pool2dOptions, max_pool2d> {
  MaxPool2d(Pair kernel, Pool2dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct MaxPool3d : detail::PoolLayer<Triple, Pool3dOptions, max_pool3d> {
  explicit MaxPool3d(Triple kernel, Pool3dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct AvgPool1d : detail::PoolLayer<int64_t, Pool1dOptions, avg_pool1d> {
  explicit AvgPool1d(int64_t kernel, Pool1dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct AvgPool2d : detail::PoolLayer<Pair, Pool2dOptions, avg_pool2d> {
  explicit AvgPool2d(Pair kernel, Pool2dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct AvgPool3d : detail::PoolLayer<Triple, Pool3dOptions, avg_pool3d> {
  explicit AvgPool3d(Triple kernel, Pool3dOptions options = {}) : PoolLayer(kernel, options) {}
};

struct AdaptiveAvgPool1d : detail::OpLayerWith<int64_t, adaptive_avg_pool1d> {
  explicit AdaptiveAvgPool1d(int64_t size) : OpLayerWith(size) {}
};

struct AdaptiveAvgPool2d : detail::OpLayerWith<Pair, adaptive_avg_pool2d> {
  explicit AdaptiveAvgPool2d(Pair size) : OpLayerWith(size) {}
};

struct GlobalAvgPool1d : detail::OpLayer<global_avg_pool1d> {};
struct GlobalAvgPool2d : detail::OpLayer<global_avg_pool2d> {};

/// interpolate() to a whole multiple of the height and the width.
class Upsample : public Layer {
 public:
  explicit Upsample(Pair factor, InterpolateOptions options = {})
      : factor_(factor), options_(options) {
    spool::detail::check_setting("Upsample", "factor", factor, 1);
  }
  Tensor forward(const Tensor& x) override {
    return interpolate(x, {x.size(-2) * factor_.height, x.size(-1) * factor_.width}, options_);
  }

 private:
  Pair factor_;
  InterpolateOptions options_;
};

}  // namespace spool::nn
