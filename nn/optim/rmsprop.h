#pragma once

#include <spool/nn/optim/optimizer.h>

namespace spool::optim {

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;  ///< the share of the running means that a step keeps
  double eps = 1e-8;
  double weight_decay = 0;  ///< this much of each parameter is added to its gradient
  double momentum = 0;
  bool centered = false;  ///< uses the running variance in place of the mean square
};

/// For add_group. What it leaves out is as in group 0.
struct RMSpropGroupOptions {
  std::optional<double> lr = {}, alpha = {}, eps = {}, weight_decay = {}, momentum = {};
  std::optional<bool> centered = {};
};

/// Steps by the gradient over the root of its running mean square.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(std::vector<Tensor> parameters, RMSpropOptions options = {});
  void add_group(std::vector<Tensor> parameters, RMSpropGroupOptions options = {});
  void add_group(std::vector<Tensor> parameters, const std::same_as<RMSpropOptions> auto& options) {
    add(std::move(parameters), options);
  }

 private:
  void add(std::vector<Tensor> parameters, const RMSpropOptions& options);
  void update(const Update& update) override;

  detail::SmallVector<RMSpropOptions, 1> options_;
};

}  // namespace spool::optim
