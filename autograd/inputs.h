#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/small_vector.h>

#include <functional>
#include <initializer_list>
#include <vector>

namespace spool {

namespace detail {

/// A short list of tensors that owns its handles, and stays off the heap for the usual counts.
class TensorList : public SmallVector<Tensor, 4> {
  /// An element of a braced list that can be moved from, which saves two atomic writes.
  struct Movable {
    Movable() = default;
    Movable(Tensor value) : tensor(std::move(value)) {}
    mutable Tensor tensor;
  };

 public:
  TensorList() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer
  /// `count` undefined tensors.
  explicit TensorList(size_t count) : SmallVector(count) {}
  TensorList(std::initializer_list<Movable> tensors) {
    for (const Movable& entry : tensors) emplace_back(std::move(entry.tensor));
  }
  TensorList(const std::vector<Tensor>& tensors);

  operator std::vector<Tensor>() const;

  const Tensor& operator[](size_t index) const { return data()[checked(index)]; }
  Tensor& operator[](size_t index) { return data()[checked(index)]; }

 private:
  size_t checked(size_t index) const {
    if (index >= size()) refuse(index);
    return index;
  }
  [[noreturn]] void refuse(size_t index) const;
};

}  // namespace detail

/// The tensors that an op or a function takes: `{a, b}`, or a std::vector.
using Inputs = detail::TensorList;

/// What a backward returns: one tensor for each input, undefined where none is needed.
using Gradients = detail::TensorList;

/// A differentiable function of some tensors.
using Function = std::function<Tensor(Inputs)>;

}  // namespace spool
