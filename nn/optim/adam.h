#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< this much of each parameter is added to its gradient
  bool amsgrad = false;     ///< divides by the largest mean square so far
};

/// Steps by the gradient's running mean over the root of its running mean square.
class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, AdamOptions options = {});
  void add_group(std::vector<Tensor> parameters, AdamOptions options);

 private:
  void update(const Update& update) override;

  detail::SmallVector<AdamOptions, 1> options_;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< each step multiplies the parameter by 1 - lr * weight_decay
  bool amsgrad = false;        ///< divides by the largest mean square so far
};

/// Adam, with the weight decay kept out of the running means.
class AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, AdamWOptions options = {});
  void add_group(std::vector<Tensor> parameters, AdamWOptions options);

 private:
  void update(const Update& update) override;

  detail::SmallVector<AdamWOptions, 1> options_;
};

}  // namespace spool::optim
