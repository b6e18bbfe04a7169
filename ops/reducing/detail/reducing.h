#pragma once

#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>

namespace spool::detail {

/// An Operator that reduces some axes of its input. A tensor of rank 0 counts as having one axis.
class Reducing : public Operator {
 public:
  Reducing(std::string_view op, const Shape& shape, const Axes& axes, bool keepdims)
      : axes_(op, axes, std::max(shape.rank(), 1)),
        collapsed_(axes_.collapse(shape)),
        keepdims_(keepdims) {}

 protected:
  /// x reduced, with the reduced axes kept as 1s.
  Array collapse(kernels::Reducer reducer, const Array& x) const {
    return kernels::reduce(reducer, x, collapsed_);
  }

  /// The output for such an array, with x's LoD if its rows are left.
  Tensor finish(const Array& collapsed, const Tensor& x) const {
    return Tensor(keepdims_ ? collapsed : kernels::reshape(collapsed, axes_.remove(collapsed_)),
                  lod_if(!axes_.contains(0), x));
  }

  /// Something of the output's shape, with its axes put back so that it broadcasts against x.
  Tensor restore(const Tensor& reduced) const {
    return keepdims_ || reduced.rank() == 0 ? reduced : reshape(reduced, collapsed_);
  }

  /// The sum over the reduced axes, on the tape, with the axes kept.
  Tensor total(const Tensor& x) const { return sum_to(x, collapsed_); }

  /// The count of elements that meet in each output.
  int64_t count(const Shape& shape) const {
    return collapsed_.numel() == 0 ? 1 : shape.numel() / collapsed_.numel();
  }

  AxisSet axes_;
  Shape collapsed_;
  bool keepdims_;
};

/// Registry samples for a reduction.
inline std::vector<Sample> reduction_samples(Tensor (*op)(const Tensor&, const Axes&, bool)) {
  const auto last = [op](const Tensor& x) { return op(x, -1, false); };
  const auto outer = [op](const Tensor& x) { return op(x, {0, 2}, true); };
  return {{last, {{3, 9}}}, {outer, {{2, 3, 2}}}, {last, {Shape()}}, {last, {{0, 3}}}};
}

}  // namespace spool::detail
