#pragma once

#include <spool/autograd/tensor.h>

#include <string_view>
#include <vector>

namespace spool::optim {

/// Updates parameters in place from their gradients.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Makes every parameter's grad() undefined.
  void zero_grad();
  /// Updates each parameter that has a gradient.
  void step();

 protected:
  /// Refuses an empty list, a repeated parameter, and one that is no floating leaf.
  Optimizer(std::string_view name, std::vector<Tensor> parameters);

  size_t size() const { return parameters_.size(); }
  virtual void update(size_t index, const Tensor& parameter, const Tensor& grad) = 0;

  /// Refuses an option outside [0, limit).
  void check_option(std::string_view option, double value, double limit = 1e300) const;

 private:
  std::string_view name_;
  std::vector<Tensor> parameters_;
};

}  // namespace spool::optim
