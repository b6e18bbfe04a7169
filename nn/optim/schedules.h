#pragma once

#include <cstdint>
#include <functional>

namespace spool::optim {

/// The factor on a learning rate, given the count of steps taken so far. Any such function will do.
///
///     adam.set_schedule(optim::warm_up(100, optim::cosine_decay(900)));
using Schedule = std::function<double(int64_t step)>;

/// 1 at first, and multiplied by `gamma` after every `period` steps.
Schedule step_decay(int64_t period, double gamma = 0.1);

/// Falls from 1 to `last` along half a cosine in `steps` steps, and stays there.
Schedule cosine_decay(int64_t steps, double last = 0);

/// Rises as 1 / steps, 2 / steps, ... to where `then` starts, and runs `then` from its own step 0.
/// With no `then`, it stays at 1.
Schedule warm_up(int64_t steps, Schedule then = {});

struct OneCycleOptions {
  double pct_start = 0.3;         ///< the share of the steps in which it rises
  double div_factor = 25;         ///< it starts at 1 over this
  double final_div_factor = 1e4;  ///< it ends at the start over this
};

/// Rises to 1 and falls again in `steps` steps, along two half cosines, and stays at its end. So
/// the optimizer's rate is the peak. The momentum does not change.
Schedule one_cycle(int64_t steps, OneCycleOptions options = {});

}  // namespace spool::optim
