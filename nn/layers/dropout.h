#pragma once

#include <spool/nn/module.h>
#include <spool/ops/layers/dropout.h>

namespace spool::nn {

/// dropout() in training mode, and nothing in eval mode.
class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5) : p_(spool::detail::checked_dropout("Dropout", p)) {}
  Tensor forward(const Tensor& x) override { return dropout(x, p_, is_training()); }

 private:
  double p_;
};

/// The same for whole channels.
class Dropout2d : public Layer {
 public:
  explicit Dropout2d(double p = 0.5) : p_(spool::detail::checked_dropout("Dropout2d", p)) {}
  Tensor forward(const Tensor& x) override { return dropout2d(x, p_, is_training()); }

 private:
  double p_;
};

}  // namespace spool::nn
