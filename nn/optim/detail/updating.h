#pragma once

// What the source of each elementwise optimizer starts from.

#include <spool/core/kernels/fast_paths/layers/optimizer_steps.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/optim/optimizer.h>

namespace spool::detail {

/// For options with which a gradient of zero `changes_nothing`, or which are `lazy`.
inline GroupTraits for_tables(bool changes_nothing, bool lazy = false) {
  using enum GroupTraits::OtherRows;
  return {lazy ? left_out : changes_nothing ? unchanged_by_a_step : stepped};
}

void take_step(const auto& step, const optim::Optimizer::Update& update) {
  SmallVector<const Array*, 4> updated = {&update.parameter.array()};
  for (const Tensor& state : update.state) updated.push_back(&state.array());
  kernels::take_step(step, update.grad.array(), {updated.data(), updated.size()});
}

}  // namespace spool::detail
