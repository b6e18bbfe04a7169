#include <spool/core/kernels/optimizer_steps.h>
#include <spool/nn/sgd.h>
#include <spool/ops/factories.h>

namespace spool::optim {

SGD::SGD(std::vector<Tensor> parameters, SGDOptions options)
    : Optimizer("SGD", std::move(parameters)), options_(options), velocities_(size()) {
  check_option("lr", options.lr);
  check_option("momentum", options.momentum);
  check_option("weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) throw ValueError("SGD: nesterov needs a momentum");
}

void SGD::update(size_t index, const Tensor& parameter, const Tensor& grad) {
  Tensor& velocity = velocities_[index];
  if (options_.momentum != 0 && !velocity.defined()) velocity = zeros_like(parameter);
  detail::kernels::sgd_step(
      {options_.lr, options_.momentum, options_.weight_decay, options_.nesterov}, parameter.array(),
      grad.array(), velocity.defined() ? &velocity.array() : nullptr);
}

}  // namespace spool::optim
