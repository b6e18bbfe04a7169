#pragma once

#include <spool/nn/optimizer.h>

namespace spool::optim {

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, AdamOptions options = {});

 private:
  struct State {
    Tensor mean, mean_square;
    int64_t steps = 0;
  };

  void update(size_t index, const Tensor& parameter, const Tensor& grad) override;

  AdamOptions options_;
  std::vector<State> states_;
};

}  // namespace spool::optim
