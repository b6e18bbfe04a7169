#pragma once

// How a built-in backward may work in memory that the pass is done with. All of it is off while a
// tool watches.

#include <spool/autograd/detail/listener.h>
#include <spool/autograd/node.h>
#include <spool/autograd/state.h>
#include <spool/core/base/function_ref.h>

#include <algorithm>

namespace spool::detail {

/// Whether nobody else can see the tensor's elements, and they fill their block. A compiled call
/// has to launch the same instructions whether it puts them off or not, so there nothing is
/// private.
inline bool is_private(const Tensor& tensor) {
  return tensor.impl().has_one_owner() && tensor.array().owns_storage() && !listener();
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

/// For a gradient that is zero outside a part of the first input. `add(total, is_blank)` writes it
/// into that input's sum so far, by ops that are recorded if a graph is being created. The sum is
/// dense, in `order` if there is one. The result is what the backward returns for that input.
Tensor add_to_total(FunctionRef<void(const Tensor&, bool)> add, const AxisOrder* order = nullptr);

/// The running backward's gradient, dense in this order, to be written to and then returned for the
/// first input. Along a chain of such backward passes it is copied once.
Tensor writable_gradient(const Tensor& grad, const AxisOrder& order);

/// If the first input is a large leaf, lists these rows as a part of its grad(), and returns true.
/// The backward then returns nothing for it.
bool add_rows_to_table(const Tensor& ids, const Tensor& rows);

/// Frees the running backward's saved values now, if the pass would do so after it.
inline void free_saved_early() {
  if (const Frame* frame = unwatched_frame(); frame && frame->last_run) frame->node->free_saved();
}

}  // namespace spool::detail
