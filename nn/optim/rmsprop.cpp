#include <spool/nn/optim/detail/updating.h>
#include <spool/nn/optim/rmsprop.h>

namespace spool::optim {

RMSprop::RMSprop(std::vector<Tensor> parameters, RMSpropOptions options) : Optimizer("RMSprop") {
  add(std::move(parameters), options);
}

void RMSprop::add_group(std::vector<Tensor> parameters, RMSpropGroupOptions options) {
  require_not_moved();
  const RMSpropOptions first = options_[0];
  add(std::move(parameters),
      {options.lr.value_or(first.lr), options.alpha.value_or(first.alpha),
       options.eps.value_or(first.eps), options.weight_decay.value_or(first.weight_decay),
       options.momentum.value_or(first.momentum), options.centered.value_or(first.centered)});
}

void RMSprop::add(std::vector<Tensor> parameters, const RMSpropOptions& options) {
  detail::check_option("RMSprop", "alpha", options.alpha, 1);
  detail::check_option("RMSprop", "eps", options.eps);
  detail::check_option("RMSprop", "weight_decay", options.weight_decay);
  detail::check_option("RMSprop", "momentum", options.momentum);
  std::vector<std::string> state = {"square_avg"};
  if (options.centered) state.emplace_back("grad_avg");
  if (options.momentum != 0) state.emplace_back("momentum_buffer");
  add_parameters(std::move(parameters), options.lr, std::move(state));
  options_.push_back(options);
}

void RMSprop::update(const Update& update) {
  const RMSpropOptions& options = options_[update.group];
  detail::take_step(
      detail::kernels::RmspropStep{update.lr, options.alpha, options.eps, options.weight_decay,
                                   options.momentum, options.centered},
      update);
}

}  // namespace spool::optim
