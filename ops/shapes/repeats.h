#pragma once

#include <spool/autograd/inputs.h>

#include <vector>

namespace spool {

/// [m] and [n] to [m, n]: the product of each pair.
Tensor outer(const Tensor& a, const Tensor& b);

/// For each list, a view that has it along an axis of its own, in order, and repeats it along the
/// other lists' axes.
std::vector<Tensor> meshgrid(const Inputs& lists);

/// Each index of the axis `count` times in a row, as in 1 1 2 2.
Tensor repeat_interleave(const Tensor& x, int64_t count, int axis);
/// The same with an integer for each index, or one for all. It reads their total on the host.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis);

}  // namespace spool
