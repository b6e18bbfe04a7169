#include <spool/autograd/detail/edits.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/guards.h>
#include <spool/core/broadcast.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/system/detail/call_site.h>

namespace spool::detail {
namespace {

constinit thread_local uint32_t first_writable_era = 0;

}  // namespace

OwnWritesOnly::OwnWritesOnly(bool on)
    : era_(on ? new_storage_era() : 0),
      outer_era_(storage_era),
      outer_limit_(std::exchange(first_writable_era, era_)) {
  if (on) storage_era = era_;
}

OwnWritesOnly::~OwnWritesOnly() {
  storage_era = outer_era_;
  first_writable_era = outer_limit_;
}

std::string at_line(std::string_view op) { return std::string(op) + at_site(find_call_site()); }

void move_on(TensorImpl& impl, Edge edge) {
  const Ref<Notes> old = impl.edge ? notes_slot(impl.edge) : impl.notes;
  if (impl.retains_grad) impl.forget_retained_grad();
  impl.edge = std::move(edge);
  impl.requires_grad = true;
  if (!old || (old->name.empty() && !impl.retains_grad)) return;
  Notes& notes = *(notes_slot(impl.edge) = Ref(new Notes));
  notes.name = old->name;
  notes.retains_grad = impl.retains_grad;
}

void check_writable(std::string_view op, const Tensor& target, const Shape& source) {
  const TensorImpl& base = base_of(target.impl());
  if (base.pick && &base != &target.impl()) {
    throw ValueError(
        "{}: the target is a part of the copy that a mask, a tensor of ids or a negative step has "
        "picked, so the write would be lost. Put all the subscripts in one list, as in "
        "x[{{ids, 0}}] = values.",
        at_line(op));
  }
  if (target.array().is_expanded() && base.is_state && base.array.is_expanded()) {
    throw ValueError(
        "{}: the target was made under WithoutWeights, and has no memory yet. Call load_state_dict "
        "first.",
        at_line(op));
  }
  if (target.array().is_expanded()) {
    throw ValueError(
        "{}: the target {} is an expanded view, whose elements share memory. "
        "Write into a clone() of it.",
        at_line(op), target.shape());
  }
  if (!broadcasts_to(source, target.shape())) {
    throw ShapeError(
        "{}: values of shape {} do not broadcast to the target's {}. A write keeps its target's "
        "shape: for a larger one, bind the name to a new tensor, as in x = x + y.",
        at_line(op), source, target.shape());
  }
  if (target.array().storage().era < first_writable_era) {
    throw TapeError(
        "{}: a segment of recompute() runs twice, so it cannot write to the tensor {} that it has "
        "not made. Write into a clone(), or return the new values.",
        at_line(op), target.shape());
  }
}

bool records_write(std::string_view op, const Tensor& target, bool values_need_grad) {
  const TensorImpl& base = base_of(target.impl());
  if (!is_grad_enabled() || !is_floating(target.dtype()) || !(values_need_grad || base.edge))
    return false;
  if (values_need_grad && (base.has_trained || base.is_state)) {
    throw TapeError(
        "{}: the values need a gradient, which cannot pass through {}. To set it, use "
        "values.detach() or NoGrad. To keep the gradient, write into a clone(), or give a module "
        "other weights with nn::functional_call.",
        at_line(op), base.is_state ? "a module's parameter or buffer" : "a leaf that trains");
  }
  if (base.array.is_expanded()) {
    throw ValueError(
        "{}: the target is a part of the expanded tensor {}, whose elements share memory. Write "
        "into a clone() of that.",
        at_line(op), base.array.shape());
  }
  return true;
}

void begin_raw_write(std::string_view op, const Tensor& target) {
  check_writable(op, target, {});
  if (records_write(op, target, false)) {
    throw TapeError(
        "{}: the tensor {} is on the tape, and a write to its elements cannot be recorded. Write "
        "x[i] = value; or if the gradient should not know of it, use NoGrad or detach().",
        at_line(op), target.shape());
  }
  target.array().reached(Access::write);
  begin_edit({target.array()}, is_grad_enabled());
}

Array apart_from(const Array& target, const Array& source) {
  return target.may_overlap(source) ? kernels::clone(source) : source;
}

}  // namespace spool::detail
