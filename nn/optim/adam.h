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
  /// The rows of a table that a step did not look up keep their values and their moments.
  bool lazy = false;
};

/// For add_group. What it leaves out is as in group 0.
struct AdamGroupOptions {
  std::optional<double> lr = {}, beta1 = {}, beta2 = {}, eps = {}, weight_decay = {};
  std::optional<bool> amsgrad = {}, lazy = {};
};

/// Steps by the gradient's running mean over the root of its running mean square.
class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, AdamOptions options = {});
  void add_group(std::vector<Tensor> parameters, AdamGroupOptions options = {});
  void add_group(std::vector<Tensor> parameters, const std::same_as<AdamOptions> auto& options) {
    add(std::move(parameters), options);
  }

 private:
  void add(std::vector<Tensor> parameters, const AdamOptions& options);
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
  /// The rows of a table that a step did not look up keep their values and their moments.
  bool lazy = false;
};

/// For add_group. What it leaves out is as in group 0.
struct AdamWGroupOptions {
  std::optional<double> lr = {}, beta1 = {}, beta2 = {}, eps = {}, weight_decay = {};
  std::optional<bool> amsgrad = {}, lazy = {};
};

/// Adam, with the weight decay kept out of the running means.
class AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, AdamWOptions options = {});
  void add_group(std::vector<Tensor> parameters, AdamWGroupOptions options = {});
  void add_group(std::vector<Tensor> parameters, const std::same_as<AdamWOptions> auto& options) {
    add(std::move(parameters), options);
  }

 private:
  void add(std::vector<Tensor> parameters, const AdamWOptions& options);
  void update(const Update& update) override;

  detail::SmallVector<AdamWOptions, 1> options_;
};

}  // namespace spool::optim
