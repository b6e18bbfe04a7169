#pragma once

// How a built-in backward may work in memory that the pass is done with. All of it is off while a
// tool watches or a graph is being created, and none of it changes a bit of any result.

#include <spool/autograd/node.h>
#include <spool/autograd/state.h>

#include <algorithm>

namespace spool::detail {

/// Whether nobody else can see the tensor's elements, and they fill their block.
inline bool is_private(const Tensor& tensor) {
  return tensor.impl().has_one_owner() && tensor.array().owns_storage();
}

inline Frame* unwatched_frame() {
  Frame* frame = tape_state().frame;
  return frame && frame->unwatched ? frame : nullptr;
}

/// Whether the running backward may overwrite the gradient that it was given.
inline bool is_spent(const Tensor& grad) { return unwatched_frame() && is_private(grad); }

/// The gradient that an input has from its other uses so far, if it may be added to in place. The
/// backward then returns that sum, as if it were all its own.
[[gnu::always_inline]] inline Tensor take_total(size_t input) {
  const Frame* frame = unwatched_frame();
  Tensor* total = frame ? frame->totals[input] : nullptr;
  if (!total || !total->defined() || !is_private(*total) ||
      is_16_bit(dtype_at(frame->node->edges[input])) || total->device() != frame->node->device)
    return {};
  // Where two inputs are one tensor, their gradients have to be added in their order.
  return std::ranges::count(frame->totals, total) == 1 ? std::move(*total) : Tensor();
}

/// Frees the running backward's saved values now, if the pass would do so after it.
inline void free_saved_early() {
  if (const Frame* frame = unwatched_frame(); frame && frame->last_run) frame->node->free_saved();
}

}  // namespace spool::detail
