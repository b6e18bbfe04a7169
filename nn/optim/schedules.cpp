#include <spool/nn/detail/options.h>
#include <spool/nn/optim/schedules.h>

#include <cmath>
#include <numbers>

namespace spool::optim {
namespace {

double along_cosine(double first, double last, double done, double all) {
  if (done >= all) return last;
  return last + (first - last) * (1 + std::cos(std::numbers::pi * (done / all))) / 2;
}

}  // namespace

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
    return along_cosine(1, last, static_cast<double>(step), static_cast<double>(steps));
  };
}

Schedule one_cycle(int64_t steps, OneCycleOptions options) {
  detail::check_count("one_cycle", "steps", steps, 0);
  detail::check_option("one_cycle", "pct_start", options.pct_start, 1);
  const double first = 1 / options.div_factor;
  const double last = first / options.final_div_factor;
  detail::check_option("one_cycle", "1 / div_factor", first);
  detail::check_option("one_cycle", "1 / final_div_factor", 1 / options.final_div_factor);
  const double peak = options.pct_start * static_cast<double>(steps) - 1;
  return [=](int64_t step) {
    const auto done = static_cast<double>(step);
    return done < peak ? along_cosine(first, 1, done, peak)
                       : along_cosine(1, last, done - peak, static_cast<double>(steps - 1) - peak);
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
