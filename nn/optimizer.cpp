#include <spool/nn/optimizer.h>

#include <unordered_set>

namespace spool::optim {

Optimizer::Optimizer(std::string_view name, std::vector<Tensor> parameters)
    : name_(name), parameters_(std::move(parameters)) {
  if (parameters_.empty()) throw ValueError("{}: the list of parameters is empty", name);
  std::unordered_set<const void*> seen;
  for (size_t i = 0; i < size(); ++i) {
    const Tensor& parameter = parameters_[i];
    if (!parameter.is_leaf() || !is_floating(parameter.dtype()) ||
        parameter.array().is_expanded()) {
      throw ValueError("{}: parameter {} must be a floating leaf whose elements are its own", name,
                       i);
    }
    if (!seen.insert(&parameter.impl()).second)
      throw ValueError("{}: parameter {} is in the list twice", name, i);
  }
}

void Optimizer::check_option(std::string_view option, double value, double limit) const {
  if (!(value >= 0 && value < limit))
    throw ValueError("{}: {} is {}; it must be in [0, {})", name_, option, value, limit);
}

void Optimizer::zero_grad() {
  for (Tensor& parameter : parameters_) parameter.zero_grad();
}

void Optimizer::step() {
  for (size_t i = 0; i < size(); ++i) {
    const Tensor grad = parameters_[i].grad();
    if (!grad.defined()) continue;
    parameters_[i].array().storage().begin_write();
    update(i, parameters_[i], grad);
  }
}

}  // namespace spool::optim
