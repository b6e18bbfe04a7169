#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< this much of each parameter is added to its gradient
  bool nesterov = false;    ///< needs a momentum
};

/// Steps down the gradient, or down a decaying sum of the gradients so far.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, SGDOptions options = {});
  void add_group(std::vector<Tensor> parameters, SGDOptions options);

 private:
  void update(const Update& update) override;

  detail::SmallVector<SGDOptions, 1> options_;
};

}  // namespace spool::optim
