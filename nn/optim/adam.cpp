#include <spool/nn/optim/adam.h>
#include <spool/nn/optim/detail/updating.h>

namespace spool::optim {
namespace {

// The names of the state, for options that are good.
std::vector<std::string> check_adam_options(std::string_view name, const auto& options) {
  detail::check_option(name, "beta1", options.beta1, 1);
  detail::check_option(name, "beta2", options.beta2, 1);
  detail::check_option(name, "eps", options.eps);
  detail::check_option(name, "weight_decay", options.weight_decay);
  if (options.amsgrad) return {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  return {"exp_avg", "exp_avg_sq"};
}

}  // namespace

Adam::Adam(std::vector<Tensor> parameters, AdamOptions options) : Optimizer("Adam") {
  add(std::move(parameters), options);
}

void Adam::add_group(std::vector<Tensor> parameters, AdamGroupOptions options) {
  require_not_moved();
  const AdamOptions first = options_[0];
  add(std::move(parameters),
      {options.lr.value_or(first.lr), options.beta1.value_or(first.beta1),
       options.beta2.value_or(first.beta2), options.eps.value_or(first.eps),
       options.weight_decay.value_or(first.weight_decay), options.amsgrad.value_or(first.amsgrad),
       options.lazy.value_or(first.lazy)});
}

void Adam::add(std::vector<Tensor> parameters, const AdamOptions& options) {
  add_parameters(std::move(parameters), options.lr, check_adam_options("Adam", options),
                 detail::for_tables(false, options.lazy));
  options_.push_back(options);
}

void Adam::update(const Update& update) {
  const AdamOptions& options = options_[update.group];
  detail::take_step(detail::kernels::AdamStep{update.lr, options.beta1, options.beta2, options.eps,
                                              options.weight_decay, 0, update.count},
                    update);
}

AdamW::AdamW(std::vector<Tensor> parameters, AdamWOptions options) : Optimizer("AdamW") {
  add(std::move(parameters), options);
}

void AdamW::add_group(std::vector<Tensor> parameters, AdamWGroupOptions options) {
  require_not_moved();
  const AdamWOptions first = options_[0];
  add(std::move(parameters),
      {options.lr.value_or(first.lr), options.beta1.value_or(first.beta1),
       options.beta2.value_or(first.beta2), options.eps.value_or(first.eps),
       options.weight_decay.value_or(first.weight_decay), options.amsgrad.value_or(first.amsgrad),
       options.lazy.value_or(first.lazy)});
}

void AdamW::add(std::vector<Tensor> parameters, const AdamWOptions& options) {
  add_parameters(std::move(parameters), options.lr, check_adam_options("AdamW", options),
                 detail::for_tables(false, options.lazy));
  options_.push_back(options);
}

void AdamW::update(const Update& update) {
  const AdamWOptions& options = options_[update.group];
  detail::take_step(detail::kernels::AdamStep{update.lr, options.beta1, options.beta2, options.eps,
                                              0, options.weight_decay, update.count},
                    update);
}

}  // namespace spool::optim
