#include <spool/autograd/detail/pass.h>
#include <spool/autograd/operator.h>
#include <spool/autograd/state.h>
#include <spool/core/broadcast.h>

namespace spool::detail {
namespace {

Frame* frame_of(const Node* node) {
  Frame* frame = tape_state().frame;
  return frame && frame->node == node ? frame : nullptr;
}

// The refusals are out of line, since the functions below run several times in each op.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_use(
    const OperatorBase& op, fmt::format_string<std::string_view, const Args&...> message,
    const Args&... arguments) {
  throw TapeError(message, op.name(), arguments...);
}

}  // namespace

inline Node& OperatorBase::node() const {
  if (!node_) refuse_use(*this, "{}: an Operator is run through record<Op>(inputs), not directly");
  return *node_;
}

void OperatorBase::keep(const Tensor& tensor, Node::Saved::Role role) {
  if (!node().edges.empty()) node_->saved.emplace_back(tensor, role);
}

Tensor OperatorBase::saved(size_t index) const {
  using Role = Node::Saved::Role;
  if (index >= node().saved.size()) {
    refuse_use(*this, "{}: backward asks for saved({}), but forward saved {} tensors", index,
               node_->saved.size());
  }
  const Node::Saved& entry = node_->saved[index];
  const Role role = entry.role;
  Tensor value = entry.tensor;
  if (!value.defined()) return value;
  // With recording on, a write to the handle would give it another edge.
  const bool may_move = is_grad_enabled() && !value.impl().has_trained;
  if (!entry.is_current() || value.impl().original || may_move) {
    const Frame* frame = frame_of(node_);
    value = entry.restored(frame ? &frame->pass->rewinds() : nullptr);
  }
  if (!value.defined()) {
    refuse_use(*this,
               "{}: the tensor of shape {} that it saved for backward has been written to since, "
               "under NoGrad or by an optimizer. Write after the backward pass, or into a clone().",
               entry.tensor.shape());
  }
  if (role == Role::input || role == Role::constant || !is_floating(value.dtype())) return value;
  if (role == Role::output && is_grad_enabled()) {
    return attach(value.array(), value.lod(), {Ref<Node>::share(*node_), {}, entry.output});
  }
  if (Frame* frame = frame_of(node_)) frame->left_the_tape = true;
  return value;
}

bool OperatorBase::needs_grad(size_t input) const {
  if (input >= node().edges.size()) return false;
  const Frame* frame = frame_of(node_);
  return frame ? frame->totals[input] != nullptr : static_cast<bool>(node_->edges[input]);
}

const Shape& OperatorBase::input_shape(size_t input) const {
  if (input >= node().edges.size() || !node_->edges[input]) {
    refuse_use(*this, "{}: input {} needs no gradient, so its shape was not kept", input);
  }
  return shape_of(node_->edges[input]);
}

void OperatorBase::report_reduction(size_t input, const Shape& from) const {
  const Frame* frame = frame_of(node_);
  if (!frame || !frame->reduced_axes) return;
  std::vector<int> axes = broadcast_backward_axes(input_shape(input), from).a;
  (*frame->reduced_axes)[input] = std::move(axes);
}

}  // namespace spool::detail
