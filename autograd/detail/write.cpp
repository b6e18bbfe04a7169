#include <spool/autograd/detail/capture.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/node.h>
#include <spool/autograd/state.h>
#include <spool/core/broadcast.h>
#include <spool/core/kernels/primitives/copy.h>

namespace spool::detail {
namespace {

// Whether an op computed the elements. A view of a leaf only shows the leaf's, which may change.
bool shows_a_result(const Tensor& tensor) {
  for (const Edge* edge = &tensor.impl().edge; edge->node;) {
    const int viewed = edge->node->outputs[edge->output].viewed_input;
    if (viewed < 0) return true;
    edge = &edge->node->edges[viewed];
  }
  return false;
}

}  // namespace

void begin_write(const Tensor& target) {
  Storage& storage = target.array().storage();
  show_to_capture(target.impl());
  storage.begin_write();
  if (!tape_state().recording || !shows_a_result(target)) return;
  storage.overwritten_at = Node::now();
  if (Capture* own = capture(); own && !own->has_made(target.array()))
    own->note_obstacle("writes into a result from before the call");
}

void show_to_capture(TensorImpl& impl) {
  if (Capture* own = capture()) own->note_use(impl);
}

void require_not_picked(std::string_view op, const Tensor& target) {
  if (!target.impl().is_picked) return;
  throw ValueError(
      "{}: the target is the copy that a mask, a tensor of ids or a negative step has picked, so "
      "the write would not reach the tensor that it came from. Use x = put(x, {{mask}}, values), "
      "or to write into the copy, clone() it.",
      op);
}

void check_writable(std::string_view op, const Tensor& target, const Shape& source) {
  require_not_picked(op, target);
  if (target.array().is_expanded() && target.impl().is_state) {
    throw ValueError(
        "{}: the target was made under WithoutWeights, and has no memory yet. Call load_state_dict "
        "first.",
        op);
  }
  if (target.array().is_expanded()) {
    throw ValueError(
        "{}: the target {} is an expanded view, whose elements share memory. "
        "Write into a clone() of it.",
        op, target.shape());
  }
  if (!broadcasts_to(source, target.shape())) {
    throw ShapeError("{}: values of shape {} do not broadcast to the target's {}", op, source,
                     target.shape());
  }
}

Array apart_from(const Array& target, const Array& source) {
  // In a replay, borrowed memory may overlap where it did not in the recording.
  const bool may_later = capture() && (target.storage().borrowed() || source.storage().borrowed());
  return may_later || target.may_overlap(source) ? kernels::clone(source) : source;
}

void rebind(Tensor& x, FunctionRef<Tensor()> update, CallAddress call) {
  TensorImpl& old = x.impl();
  const bool is_certain = old.is_state || (!old.was_read && !old.has_one_owner());
  Tensor result = update();
  old.left_behind_by.store(call, std::memory_order_relaxed);
  if (is_certain) warn_of_left_behind(call);
  x = std::move(result);
}

void warn_of_left_behind(CallAddress call) {
  if (tape_state().frame || Replaying::active()) return;
  warn_once(
      call, "the compound assignment",
      "is recorded, so it rebinds its own handle, and the tensor's other handles keep the old "
      "values. Under NoGrad it would write to them all. To update in place, use NoGrad or "
      "detach() the right side; to rebind, write x = x + y.");
}

}  // namespace spool::detail
