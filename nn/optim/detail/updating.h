#pragma once

// What the source of each elementwise optimizer starts from.

#include <spool/core/kernels/fast_paths/layers/optimizer_steps.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/optim/optimizer.h>

namespace spool::detail {

void take_step(const auto& step, const optim::Optimizer::Update& update) {
  SmallVector<const Array*, 4> updated = {&update.parameter.array()};
  for (const Tensor& state : update.state) updated.push_back(&state.array());
  kernels::take_step(step, update.grad.array(), {updated.data(), updated.size()});
}

}  // namespace spool::detail
