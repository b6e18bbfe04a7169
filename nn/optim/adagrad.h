#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;      ///< after n updates, the rate is lr / (1 + n * lr_decay)
  double weight_decay = 0;  ///< this much of each parameter is added to its gradient
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// For add_group. What it leaves out is as in group 0.
struct AdagradGroupOptions {
  std::optional<double> lr = {}, lr_decay = {}, weight_decay = {}, initial_accumulator_value = {},
                        eps = {};
};

/// Steps by the gradient over the root of the sum of its squares so far.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(std::vector<Tensor> parameters, AdagradOptions options = {});
  void add_group(std::vector<Tensor> parameters, AdagradGroupOptions options = {});
  void add_group(std::vector<Tensor> parameters, const std::same_as<AdagradOptions> auto& options) {
    add(std::move(parameters), options);
  }

 private:
  void add(std::vector<Tensor> parameters, const AdagradOptions& options);
  void update(const Update& update) override;

  detail::SmallVector<AdagradOptions, 1> options_;
};

}  // namespace spool::optim
