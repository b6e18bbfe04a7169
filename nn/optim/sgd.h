#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< this much of each parameter is added to its gradient
  bool nesterov = false;    ///< needs a momentum
};

/// For add_group. What it leaves out is as in group 0.
struct SGDGroupOptions {
  std::optional<double> lr = {}, momentum = {}, weight_decay = {};
  std::optional<bool> nesterov = {};
};

/// Steps down the gradient, or down a decaying sum of the gradients so far.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, SGDOptions options = {});
  void add_group(std::vector<Tensor> parameters, SGDGroupOptions options = {});
  void add_group(std::vector<Tensor> parameters, const std::same_as<SGDOptions> auto& options) {
    add(std::move(parameters), options);
  }

 private:
  void add(std::vector<Tensor> parameters, const SGDOptions& options);
  void update(const Update& update) override;

  detail::SmallVector<SGDOptions, 1> options_;
};

}  // namespace spool::optim
