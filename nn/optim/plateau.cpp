#include <spool/nn/detail/options.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/optim/plateau.h>
#include <spool/ops/shapes/factories.h>

#include <cmath>

namespace spool::optim {

ReduceOnPlateau::ReduceOnPlateau(Optimizer& optimizer, PlateauOptions options)
    : optimizer_(&optimizer), options_(options), best_(options.maximize ? -HUGE_VAL : HUGE_VAL) {
  constexpr std::string_view name = "ReduceOnPlateau";
  detail::check_option(name, "factor", options.factor, 1);
  detail::check_option(name, "threshold", options.threshold);
  detail::check_option(name, "min_lr", options.min_lr);
  detail::check_count(name, "patience", options.patience, 0);
  detail::check_count(name, "cooldown", options.cooldown, 0);
}

bool ReduceOnPlateau::step(double metric) {
  const double gain = options_.maximize ? metric - best_ : best_ - metric;
  const bool is_better = gain > (std::isinf(best_) ? 0 : options_.threshold * std::abs(best_));
  if (is_better) best_ = metric;
  bad_steps_ = is_better || cooling_ > 0 ? 0 : bad_steps_ + 1;
  if (cooling_ > 0) --cooling_;
  if (bad_steps_ <= options_.patience) return false;

  bad_steps_ = 0;
  cooling_ = options_.cooldown;
  bool has_cut = false;
  for (size_t group = 0; group < optimizer_->groups(); ++group) {
    const double lower = std::max(optimizer_->lr(group) * options_.factor, options_.min_lr);
    if (lower >= optimizer_->lr(group)) continue;
    optimizer_->set_lr(lower, group);
    has_cut = true;
  }
  return has_cut;
}

TensorMap ReduceOnPlateau::state_dict() const {
  const UseDevice on_cpu{Device()};
  return {{"best", full({}, best_, DType::f64)},
          {"maximize", detail::integer_entry(options_.maximize)},
          {"num_bad_epochs", detail::integer_entry(bad_steps_)},
          {"cooldown_counter", detail::integer_entry(cooling_)}};
}

void ReduceOnPlateau::load_state_dict(const TensorMap& state) {
  detail::StateReader reader(state);
  reader.expect("maximize", options_.maximize, "maximize");
  const Tensor best = reader.tensor("best", {}, DType::f64);
  const auto bad_steps = static_cast<int64_t>(reader.number("num_bad_epochs"));
  const auto cooling = static_cast<int64_t>(reader.number("cooldown_counter"));
  reader.finish();
  best_ = best.item<double>();
  bad_steps_ = bad_steps;
  cooling_ = cooling;
}

}  // namespace spool::optim
