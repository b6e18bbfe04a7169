#pragma once

// Writes in place, and the checks that keep them from changing a gradient in silence.

#include <spool/autograd/tensor.h>
#include <spool/core/base/function_ref.h>
#include <spool/core/detail/interception.h>
#include <spool/core/detail/warning.h>

namespace spool::detail {

/// Refuses a write that looks as if it went through a subscript, but would reach a copy.
void require_not_picked(std::string_view op, const Tensor& target);

/// Checks that `target` can be written in place from values of `source`'s shape.
void check_writable(std::string_view op, const Tensor& target, const Shape& source);

/// `source`, or a copy of it where writing `target` would change it half way.
Array apart_from(const Array& target, const Array& source);

/// Moves the handle x on to the result of `update`, as a recorded `+=` does. Unrecorded, that would
/// have changed what x's other handles see, so it warns if there are any.
///
/// The tape and a call's own arguments are such handles too, once an op has read x. They do no
/// harm, so then the warning waits until the program reads the old tensor again.
void rebind(Tensor& x, FunctionRef<Tensor()> update, CallAddress call);

void warn_of_left_behind(CallAddress call);

/// Tells the thread's Capture, if it has one, of a tensor that is about to be used.
void show_to_capture(TensorImpl& impl);

/// Comes before an op or a user reads the tensor.
inline void note_read(TensorImpl& impl) {
  if (any_interception()) [[unlikely]]
    show_to_capture(impl);
  impl.was_read.store(true, std::memory_order_relaxed);
  if (const CallAddress call = impl.left_behind_by.load(std::memory_order_relaxed)) [[unlikely]]
    warn_of_left_behind(call);
}

}  // namespace spool::detail
