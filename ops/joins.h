#pragma once

#include <spool/autograd/inputs.h>

#include <initializer_list>
#include <vector>

namespace spool {

/// Joins tensors that agree on every other axis. They promote to one dtype.
Tensor concat(const Inputs& tensors, int axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const Inputs& tensors, int axis = 0);

/// Views of `size` indices each; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, int axis = 0);
/// Views of the given sizes, which add up to the axis.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes,
                                 int axis = 0) {
  return split(x, std::vector(sizes), axis);
}
/// One view for each index of the axis, without the axis: the reverse of stack.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

/// Adds `before` and `after` indices of `value` to an axis. A negative count crops.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Scalar value = 0);

}  // namespace spool
