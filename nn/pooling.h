#pragma once

#include <spool/nn/module.h>
#include <spool/ops/pooling.h>

namespace spool::nn {

// The pooling ops, as layers for a Sequential.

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

}  // namespace spool::nn
