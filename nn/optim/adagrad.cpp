#include <spool/nn/optim/adagrad.h>
#include <spool/nn/optim/detail/updating.h>

namespace spool::optim {

Adagrad::Adagrad(std::vector<Tensor> parameters, AdagradOptions options) : Optimizer("Adagrad") {
  add(std::move(parameters), options);
}

void Adagrad::add_group(std::vector<Tensor> parameters, AdagradGroupOptions options) {
  require_not_moved();
  const AdagradOptions first = options_[0];
  add(std::move(parameters),
      {options.lr.value_or(first.lr), options.lr_decay.value_or(first.lr_decay),
       options.weight_decay.value_or(first.weight_decay),
       options.initial_accumulator_value.value_or(first.initial_accumulator_value),
       options.eps.value_or(first.eps)});
}

void Adagrad::add(std::vector<Tensor> parameters, const AdagradOptions& options) {
  detail::check_option("Adagrad", "lr_decay", options.lr_decay);
  detail::check_option("Adagrad", "weight_decay", options.weight_decay);
  detail::check_option("Adagrad", "initial_accumulator_value", options.initial_accumulator_value);
  detail::check_option("Adagrad", "eps", options.eps);
  add_parameters(std::move(parameters), options.lr, {"sum"},
                 {detail::for_tables(options.weight_decay == 0).other_rows,
                  options.initial_accumulator_value});
  options_.push_back(options);
}

void Adagrad::update(const Update& update) {
  const AdagradOptions& options = options_[update.group];
  detail::take_step(detail::kernels::AdagradStep{update.lr, options.eps, options.weight_decay,
                                                 options.lr_decay, update.count},
                    update);
}

}  // namespace spool::optim
