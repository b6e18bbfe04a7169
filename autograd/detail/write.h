#pragma once

// The tape's side of a write: which tensor it is recorded on, and what cannot be recorded.

#include <spool/autograd/tensor.h>
#include <spool/core/base/pinned.h>

namespace spool::detail {

/// A view's base, and any other tensor itself. So is a view whose base has got other memory.
inline TensorImpl& base_of(TensorImpl& impl) {
  return impl.base && &impl.base->array.storage() == &impl.array.storage() ? *impl.base : impl;
}

/// `view` is a fresh handle of some of x's elements, whose edge is up to date.
inline void make_view_of(const Tensor& x, const Tensor& view) {
  TensorImpl& base = base_of(x.impl());
  view.impl().base = Ref<TensorImpl>::share(base);
  view.impl().writes_seen.store(base.writes, std::memory_order_relaxed);
}

/// Sends the gradient of all of a tensor's handles along another edge from now on. Its name and its
/// retain_grad() go along, and its hooks stay with the old values.
void move_on(TensorImpl& impl, Edge edge);

/// Checks that `target` can be written in place from values of `source`'s shape.
void check_writable(std::string_view op, const Tensor& target, const Shape& source);

/// Whether a write has to be recorded. Refuses one that would have to be, and cannot.
bool records_write(std::string_view op, const Tensor& target, bool values_need_grad);

/// "`op` at train.cpp:42", for the start of a message.
std::string at_line(std::string_view op);

/// `source`, or a copy of it where writing `target` would change it half way.
Array apart_from(const Array& target, const Array& source);

/// While it lives, its thread may write only to the tensors that it makes meanwhile. One that is
/// not `on` lifts that rule.
class OwnWritesOnly : Pinned {
 public:
  explicit OwnWritesOnly(bool on = true);
  ~OwnWritesOnly();

  bool has_made(const Array& array) const { return array.storage().era >= era_; }

 private:
  uint32_t era_, outer_era_, outer_limit_;
};

}  // namespace spool::detail
