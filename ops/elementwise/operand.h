#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/scalar.h>

#include <concepts>

namespace spool {

/// A parameter that is a tensor or a plain number. Like a string_view, it only refers to a tensor.
///
/// A number keeps its kind but has no width: `ids + 1` is int64, and `x * 0.5` has x's dtype if x
/// is floating.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  template <std::convertible_to<Scalar> Number>
  Operand(Number number) : number_(number) {}

  bool is_tensor() const { return tensor_ != nullptr; }
  const Tensor& tensor() const { return *tensor_; }
  Scalar number() const { return number_; }
  DType dtype() const { return tensor_ ? tensor_->dtype() : number_.dtype(); }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
};

}  // namespace spool
