#pragma once

#include <spool/autograd/operator.h>

#include <concepts>

namespace spool {

/// An Operator whose inputs are broadcast. Its backward works out each gradient in the output's
/// shape, and unbroadcast() sums that over the axes on which the input was stretched:
///
///     return {unbroadcast(0, grad, b), unbroadcast(1, grad, a)};  // for a * b
///
/// Each form returns an undefined tensor, at no cost, for an input that needs no gradient, and
/// reports the summed axes to the Stepper.
class BroadcastOperator : public Operator {
 protected:
  Tensor unbroadcast(size_t input, const Tensor& grad) const;

  /// For `grad * factor`, in one pass and without the product. Where grad is 0, so is that.
  Tensor unbroadcast(size_t input, const Tensor& grad, const Tensor& factor) const;

  /// For a gradient that is only worth computing if it is needed.
  Tensor unbroadcast(size_t input, const std::invocable auto& compute) const {
    return needs_grad(input) ? unbroadcast(input, compute()) : Tensor();
  }
};

}  // namespace spool
