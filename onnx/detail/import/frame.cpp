#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/state.h>
#include <spool/onnx/detail/import/frame.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

namespace spool::detail::onnx::importing {

void on_the_host(const std::function<void()>& work) {
  const Aside unrecorded;
  const NoGrad no_grad;
  const UseDevice cpu{Device()};
  work();
}

Tensor Mode::converted(const Tensor& x) const { return cast(x, dtype_for(x.dtype())); }

const Tensor& Frame::live_value(Slot slot, const Mode& mode) {
  const Tensor& x = host[slot];
  if (live[slot].defined() || !x.defined()) return live[slot];
  return live[slot] = to(mode.converted(clone(x)), mode.device);
}

const Tensor& Arguments::as_it_lies(size_t index) const {
  const Tensor& known = frame_.host[slot(index)];
  return known.defined() ? known : frame_.live[slot(index)];
}

Tensor Arguments::operator[](size_t index) const {
  return on_host_ ? as_it_lies(index) : frame_.live_value(slot(index), mode_);
}

std::vector<Tensor> Arguments::all() const {
  std::vector<Tensor> tensors(size());
  for (size_t index = 0; index < size(); ++index) tensors[index] = (*this)[index];
  return tensors;
}

void Arguments::update(size_t index, const Tensor& values) const {
  Tensor x = (*this)[index];
  const NoGrad untracked;
  const OwnWritesOnly runs_once(false);
  if (x.impl().is_state && !x.requires_grad() && !Replaying::active()) x.assign(values);
}

template <class T>
std::vector<T> Arguments::elements(size_t index) const {
  if (!has(index)) return {};
  return as_it_lies(index).template to_vector<T>();
}

Integers Arguments::integers(size_t index) const {
  if (has(index) && !is_integer(dtype(index)))
    throw DTypeError("input {} is {}, not integers", index, dtype(index));
  return elements<int64_t>(index);
}

Integers Arguments::sizes(size_t index) const {
  Integers values = integers(index);
  for (const int64_t value : values) {
    if (value < -largest_setting || value > largest_setting)
      throw ValueError("input {} holds {}, which is out of range", index, value);
  }
  return values;
}

std::vector<double> Arguments::reals(size_t index) const { return elements<double>(index); }

Scalar Arguments::number(size_t index, Scalar missing) const {
  if (!has(index)) return missing;
  const Tensor& x = as_it_lies(index);
  if (x.numel() != 1) throw ShapeError("input {} is {}, not one number", index, x.shape());
  if (is_floating(x.dtype())) return elements<double>(index)[0];
  return elements<int64_t>(index)[0];
}

}  // namespace spool::detail::onnx::importing
