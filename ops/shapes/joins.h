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
/// At most `count` views of one size; the last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis = 0);
/// One view for each index of the axis, without the axis: the reverse of stack.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

/// Adds `before` and `after` indices of `value` to an axis. A negative count crops.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Scalar value = 0);

/// How 1 2 3 4 goes on.
enum class PadMode : uint8_t {
  reflect,    ///< 3 2 1, for fewer indices than the axis has
  replicate,  ///< 4 4 4
  circular,   ///< 1 2 3, for no more indices than the axis has
};
/// The same with x's own values.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode);

/// Moves each index up by `shift`. What leaves at one end comes in at the other.
Tensor roll(const Tensor& x, int64_t shift, int axis);

namespace detail {
/// split(), as a list that stays off the heap.
Inputs pieces_of(const Tensor& x, int64_t size, int axis = 0);
}  // namespace detail
}  // namespace spool
