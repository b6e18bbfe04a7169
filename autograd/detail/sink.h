#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/base/function_ref.h>

namespace spool::detail {

/// Takes the gradients of the leaves whose Notes point at it, in place of their grad(). Only the
/// passes that would fill a grad() call it, and only if they reach one of those leaves.
class GradientSink : Pinned {
 public:
  explicit GradientSink(int64_t number) : number_(number) {}
  virtual ~GradientSink() = default;

  /// The sinks of one pass begin and end in the order of their numbers.
  int64_t number() const { return number_; }

  /// Comes before a pass's first take(). `reaches` tells whether the pass leads to a leaf.
  virtual void begin_pass(FunctionRef<bool(const Tensor&)> reaches, bool creates_graph) = 0;
  /// A leaf's whole gradient in this pass, after its hooks. It may be shared, and have any strides.
  virtual void take(const TensorImpl& leaf, const Tensor& grad) = 0;
  /// Comes after the last node, unless the pass throws or is dropped.
  virtual void end_pass() = 0;

 private:
  int64_t number_;
};

}  // namespace spool::detail
