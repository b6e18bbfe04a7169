#pragma once

#include <spool/core/graph/step.h>

namespace spool::detail::graph {

/// How the steps use a slot.
struct Usage {
  int writes = 0, reads = 0;
  size_t first_write = 0, last_write = 0, last_use = 0;
};

/// Some steps on their way to a Program, on slots of their own. Each pass takes time in proportion
/// to their count, and leaves every kept and outside slot with the values that it would have had.
struct Draft {
  std::vector<Step> steps;
  std::vector<Ref<Slot>> slots;
  size_t last_writes = 0;  ///< the count of steps at the end that put_writes_last() has moved there

  /// One for the same storage as `model`.
  Slot& add_slot(const Slot& model, Role role) {
    const auto index = static_cast<uint32_t>(slots.size());
    Slot& slot =
        *slots.emplace_back(new Slot(index, role, model.bytes(), model.device, model.dtype));
    slot.home = model.home;
    return slot;
  }

  /// For each slot.
  std::vector<Usage> usage() const;

  /// Visits the steps in order, and keeps those for which `keeps(step, its place)` holds.
  void keep_steps(const auto& keeps) {
    size_t count = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (!keeps(steps[i], i)) continue;
      if (count != i) steps[count] = std::move(steps[i]);
      ++count;
    }
    steps.erase(steps.begin() + static_cast<ptrdiff_t>(count), steps.end());
  }
};

/// Drops the steps whose results nothing needs, those that repeat another, and needless copies.
void simplify(Draft& draft);

/// Moves the work that follows the backward pass of a max pooling ahead of it, where there are
/// fewer elements.
void work_before_unpooling(Draft& draft);

/// On the CPU, takes the maps that a product alone feeds into that product's step.
void finish_products(Draft& draft);

/// Moves the writes to outside slots that no step waits for to the end, where nothing can fail.
void put_writes_last(Draft& draft);

/// Joins copies, maps, reductions and the repeating of rows into Fused steps.
void fuse(Draft& draft);

}  // namespace spool::detail::graph
