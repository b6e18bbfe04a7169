#include <spool/core/kernels/optimizer_steps.h>
#include <spool/nn/adam.h>
#include <spool/ops/factories.h>

namespace spool::optim {

Adam::Adam(std::vector<Tensor> parameters, AdamOptions options)
    : Optimizer("Adam", std::move(parameters)), options_(options), states_(size()) {
  check_option("lr", options.lr);
  check_option("beta1", options.beta1, 1);
  check_option("beta2", options.beta2, 1);
  check_option("eps", options.eps);
  check_option("weight_decay", options.weight_decay);
}

void Adam::update(size_t index, const Tensor& parameter, const Tensor& grad) {
  State& state = states_[index];
  if (state.steps == 0) state = {zeros_like(parameter), zeros_like(parameter)};
  const auto& [lr, beta1, beta2, eps, weight_decay] = options_;
  detail::kernels::adam_step({lr, beta1, beta2, eps, weight_decay, 1, ++state.steps},
                             parameter.array(), grad.array(), state.mean.array(),
                             state.mean_square.array());
}

}  // namespace spool::optim
