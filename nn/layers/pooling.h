#pragma once

#include <spool/nn/module.h>
#include <spool/ops/layers/pooling.h>
#include <spool/ops/layers/resampling.h>

namespace spool::nn {

// The ops that pool or enlarge, as layers for a Sequential.

class MaxPool1d : public Layer {
 public:
  explicit MaxPool1d(int64_t kernel, Pool1dOptions options = {})
      : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& x) override { return max_pool1d(x, kernel_, options_); }

 private:
  int64_t kernel_;
  Pool1dOptions options_;
};

class MaxPool2d : public Layer {
 public:
  MaxPool2d(Pair kernel, Pool2dOptions options = {}) : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& x) override { return max_pool2d(x, kernel_, options_); }

 private:
  Pair kernel_;
  Pool2dOptions options_;
};

class AvgPool1d : public Layer {
 public:
  explicit AvgPool1d(int64_t kernel, Pool1dOptions options = {})
      : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& x) override { return avg_pool1d(x, kernel_, options_); }

 private:
  int64_t kernel_;
  Pool1dOptions options_;
};

class AvgPool2d : public Layer {
 public:
  explicit AvgPool2d(Pair kernel, Pool2dOptions options = {})
      : kernel_(kernel), options_(options) {}
  Tensor forward(const Tensor& x) override { return avg_pool2d(x, kernel_, options_); }

 private:
  Pair kernel_;
  Pool2dOptions options_;
};

class AdaptiveAvgPool1d : public Layer {
 public:
  explicit AdaptiveAvgPool1d(int64_t size) : size_(size) {}
  Tensor forward(const Tensor& x) override { return adaptive_avg_pool1d(x, size_); }

 private:
  int64_t size_;
};

class AdaptiveAvgPool2d : public Layer {
 public:
  explicit AdaptiveAvgPool2d(Pair size) : size_(size) {}
  Tensor forward(const Tensor& x) override { return adaptive_avg_pool2d(x, size_); }

 private:
  Pair size_;
};

struct GlobalAvgPool1d : Layer {
  Tensor forward(const Tensor& x) override { return global_avg_pool1d(x); }
};

struct GlobalAvgPool2d : Layer {
  Tensor forward(const Tensor& x) override { return global_avg_pool2d(x); }
};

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
