#pragma once

// What the source of each elementwise optimizer starts from.

#include <spool/core/kernels/optimizer_steps.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/optim/optimizer.h>

namespace spool::detail {

inline kernels::Trainee arrays_of(const optim::Optimizer::Update& update) {
  kernels::Trainee arrays{update.parameter.array(), update.grad.array()};
  for (size_t i = 0; i < update.state.size(); ++i) arrays.state[i] = &update.state[i].array();
  return arrays;
}

}  // namespace spool::detail
