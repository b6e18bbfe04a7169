#include <spool/nn/detail/options.h>
#include <spool/nn/optim/schedules.h>

#include <cmath>
#include <numbers>

namespace spool::optim {

Schedule step_decay(int64_t period, double gamma) {
  detail::check_count("step_decay", "period", period, 1);
  detail::check_option("step_decay", "gamma", gamma);
  return [=](int64_t step) {
    const int64_t periods = step / period;
    return std::pow(gamma, periods);
  };
}

Schedule cosine_decay(int64_t steps, double last) {
  detail::check_count("cosine_decay", "steps", steps, 0);
  detail::check_option("cosine_decay", "last", last);
  return [=](int64_t step) {
    if (step >= steps) return last;
    const double progress = static_cast<double>(step) / static_cast<double>(steps);
    return last + (1 - last) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
}

Schedule warm_up(int64_t steps, Schedule then) {
  detail::check_count("warm_up", "steps", steps, 0);
  if (!then) then = [](int64_t /*step*/) { return 1.0; };
  return [steps, then = std::move(then)](int64_t step) {
    if (step >= steps) return then(step - steps);
    return then(0) * static_cast<double>(step + 1) / static_cast<double>(steps);
  };
}

}  // namespace spool::optim
