#include <spool/nn/optim/detail/updating.h>
#include <spool/nn/optim/sgd.h>

namespace spool::optim {

SGD::SGD(std::vector<Tensor> parameters, SGDOptions options) : Optimizer("SGD") {
  add(std::move(parameters), options);
}

void SGD::add_group(std::vector<Tensor> parameters, SGDGroupOptions options) {
  require_not_moved();
  const SGDOptions first = options_[0];
  add(std::move(parameters),
      {options.lr.value_or(first.lr), options.momentum.value_or(first.momentum),
       options.weight_decay.value_or(first.weight_decay),
       options.nesterov.value_or(first.nesterov)});
}

void SGD::add(std::vector<Tensor> parameters, const SGDOptions& options) {
  detail::check_option("SGD", "momentum", options.momentum);
  detail::check_option("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) throw ValueError("SGD: nesterov needs a momentum");
  std::vector<std::string> state;
  if (options.momentum != 0) state.emplace_back("momentum_buffer");
  add_parameters(std::move(parameters), options.lr, std::move(state),
                 detail::for_tables(options.momentum == 0 && options.weight_decay == 0));
  options_.push_back(options);
}

void SGD::update(const Update& update) {
  const SGDOptions& options = options_[update.group];
  detail::take_step(
      detail::kernels::SgdStep{update.lr, options.momentum, options.weight_decay, options.nesterov},
      update);
}

}  // namespace spool::optim
