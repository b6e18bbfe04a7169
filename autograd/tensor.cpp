#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/detail/float16.h>
#include <spool/core/detail/print.h>
#include <spool/core/kernels/primitives/copy.h>

#include <fmt/format.h>

#include <ostream>

namespace spool {

using detail::Array;
using detail::notes_of;
using detail::notes_slot;
namespace kernels = detail::kernels;

namespace {

// What a backward computes from raw elements is off the tape, and the engine has to know.
void note_raw_read(const Tensor& tensor) {
  detail::Frame* frame = detail::tape_state().frame;
  if (frame && tensor.requires_grad()) frame->left_the_tape = true;
}

void replace_grad(detail::Notes& notes, Tensor grad) {
  if (detail::Listener* own = detail::c_saver()) own->restore_on_failure(notes);
  notes.replace_grad(std::move(grad));
}

void require_tape(std::string_view op, const Tensor& tensor) {
  if (!tensor.requires_grad()) {
    throw TapeError("{}: the tensor does not require a gradient, so it will never get one", op);
  }
}

}  // namespace

detail::TensorList::TensorList(const std::vector<Tensor>& tensors) { append(tensors); }

detail::TensorList::operator std::vector<Tensor>() const { return {begin(), end()}; }

void detail::TensorList::refuse(size_t index) const {
  throw IndexError("there is no tensor {} in a list of {}", index, size());
}

void Tensor::refuse_undefined() {
  throw ValueError(
      "the tensor is undefined: it was never given a value, or it is the grad() of a "
      "tensor that no backward pass has reached");
}

std::vector<int64_t> Tensor::strides() const {
  return {array().strides().begin(), array().strides().end()};
}

Scalar Tensor::only_element() const {
  if (numel() != 1) {
    throw ShapeError("item: the tensor of shape {} has {} elements, not one", shape(), numel());
  }
  note_raw_read(*this);
  if (!device().is_cpu()) return Tensor(kernels::move_to(array(), Device())).only_element();
  const Array& values = array().reached(detail::Access::read);
  return detail::dispatch_stored(
      dtype(), [&]<class T>() { return Scalar(detail::as_number(*values.data<T>())); });
}

Array Tensor::converted(DType dtype) const {
  note_raw_read(*this);
  if (dtype == this->dtype() && device().is_cpu()) return kernels::contiguous(array());
  Array result(shape(), dtype);
  kernels::copy(result, array());
  return result;
}

std::byte* Tensor::exposed(DType dtype, bool for_writing) const {
  const std::string_view op = for_writing ? "mutable_data" : "data";
  if (dtype != this->dtype()) {
    throw DTypeError("{}: the tensor holds {}, not {}. Use cast(x, dtype) or to_vector().", op,
                     this->dtype(), dtype);
  }
  if (!is_contiguous()) {
    throw ValueError(
        "{}: the tensor of shape {} is a view with strides {}, not dense and row-major. "
        "Use contiguous(x) first.",
        op, shape(), Shape(strides()));
  }
  note_raw_read(*this);
  if (for_writing) detail::begin_raw_write(op, *this);
  return array().expose(for_writing);
}

Tensor Tensor::set_requires_grad(bool on) {
  if (!is_leaf()) {
    throw TapeError(
        "set_requires_grad: the tensor is the result of a recorded op, not a leaf. Use detach() "
        "first.");
  }
  if (on && !is_floating(dtype())) {
    throw DTypeError("set_requires_grad: only float32 and float64 have gradients, not {}", dtype());
  }
  if (detail::Listener* own = detail::listener(); own && on != impl().requires_grad) {
    if (own->forget(impl()) && impl().has_trained)
      own->leave_trace("freezes a tensor between its uses");
  }
  notes_of(*this);  // now, so that passes on several threads need not race to make them
  impl().requires_grad = on;
  impl().has_trained |= on;
  if (on) impl().base = {};
  return *this;
}

[[gnu::noinline]] Tensor Tensor::detach() const {
  if (detail::transcribing())
    return detail::transcribe("Detach", {*this}, {}, [&] { return detach(); });
  Tensor result(array(), lod());
  result.impl().is_state = impl().is_state;
  if (detail::tape_state().observers && requires_grad()) {
    const void* call = __builtin_return_address(0);
    detail::notify_observers([&](detail::Observer& each) { each.after_detach(result, call); });
  }
  return result;
}

Tensor Tensor::grad() const {
  const auto& notes = notes_slot(*this);
  if (!notes) return {};
  const std::scoped_lock lock(notes->grad_mutex);
  return notes->dense_grad();
}

void Tensor::set_grad(const Tensor& grad) {
  if (!grad.defined()) return zero_grad();
  if (grad.shape() != shape()) {
    throw ShapeError("set_grad: the gradient has shape {}, but the tensor has {}", grad.shape(),
                     shape());
  }
  const DType wide = detail::arithmetic_dtype(dtype());
  if (grad.dtype() != dtype() && grad.dtype() != wide) {
    throw DTypeError("set_grad: the gradient is {}, but the tensor is {}", grad.dtype(), dtype());
  }
  Tensor own(Array(shape(), wide, device()), lod());
  kernels::copy(own.array(), grad.array());
  replace_grad(notes_of(*this), std::move(own));
}

void Tensor::zero_grad() {
  if (const auto& notes = notes_slot(*this)) replace_grad(*notes, {});
}

Tensor Tensor::set_name(std::string name) const {
  notes_of(*this).name = std::move(name);
  return *this;
}

std::string Tensor::name() const {
  if (on_tape().has_stub) return "";
  const auto& notes = notes_slot(*this);
  return notes ? notes->name : "";
}

Tensor Tensor::retain_grad() const {
  require_tape("retain_grad", *this);
  notes_of(*this).retains_grad = true;
  if (!is_leaf() && !impl().original) impl().retains_grad = true;
  return *this;
}

int Tensor::add_hook(Hook hook) const {
  require_tape("register_hook", *this);
  detail::leave_trace("registers a hook");
  if (!hook) throw ValueError("register_hook: the function is empty");
  detail::Notes& notes = notes_of(*this);
  notes.hooks.emplace(notes.hooks_added, std::make_shared<Hook>(std::move(hook)));
  return notes.hooks_added++;
}

void Tensor::remove_hook(int number) const {
  detail::leave_trace("removes a hook");
  if (notes_of(*this).hooks.erase(number) == 0)
    throw IndexError("remove_hook: the tensor has no hook {}", number);
}

std::string to_string(const Tensor& tensor, int precision) try {
  if (precision < 0 || precision > 30) {
    throw ValueError("to_string: the precision is {}; it must be in 0 .. 30", precision);
  }
  if (!tensor.defined()) return "tensor(undefined)";
  std::string text = "tensor(";
  detail::Array values = kernels::move_to(tensor.array(), Device());
  if (detail::is_16_bit(values.dtype())) values = kernels::cast(values, DType::f32);
  text += detail::format_elements(values, precision, static_cast<int>(text.size()));
  if (tensor.numel() == 0 || text.find("...") != std::string::npos) {
    text += fmt::format(", shape={}", tensor.shape());
  }
  if (tensor.dtype() != DType::f32) text += fmt::format(", dtype={}", tensor.dtype());
  if (!tensor.device().is_cpu()) text += fmt::format(", device={}", tensor.device());
  if (!tensor.lod().empty()) text += fmt::format(", lod={}", tensor.lod());
  if (!tensor.name().empty()) text += fmt::format(", name={:?}", tensor.name());
  if (const auto& node = tensor.on_tape().edge.node) {
    text += fmt::format(", op={}", node->op().name());
  } else if (tensor.requires_grad()) {
    text += ", requires_grad=true";
  }
  return text + ")";
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("to_string");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace spool
