#pragma once

#include <spool/nn/optimizer.h>

namespace spool::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, SGDOptions options = {});

 private:
  void update(size_t index, const Tensor& parameter, const Tensor& grad) override;

  SGDOptions options_;
  std::vector<Tensor> velocities_;
};

}  // namespace spool::optim
