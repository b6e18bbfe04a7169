#pragma once

#include <spool/autograd/tensor.h>

#include <functional>
#include <vector>

namespace spool {

struct OdeOptions {
  /// Each step's error stays below atol + rtol * |y| in every element.
  double rtol = 1e-6, atol = 1e-8;
  int64_t max_steps = 100000;  ///< besides one for each of the times
};

/// y at each of `times`, stacked, for y' = f(t, y) with y = `start` at the first. The times rise or
/// fall. It takes steps that adapt, by Dormand and Prince's method of order 5, and is on the tape.
///
/// It reads the errors on the host. A solution that blows up or is too stiff is a ValueError.
Tensor odeint(const std::function<Tensor(double, const Tensor&)>& f, const Tensor& start,
              const std::vector<double>& times, OdeOptions options = {});

}  // namespace spool
