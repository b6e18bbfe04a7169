#pragma once

#include <spool/autograd/inputs.h>

namespace spool {

/// segment(inputs), as one Operator that keeps none of the values inside: backward computes them
/// again, with the same random numbers. Whatever else the segment uses that requires a gradient,
/// such as a module's parameters, is found and becomes an input too.
///
/// The segment is kept, so what it refers to must outlive the backward pass. It must read the same
/// tensors and give the same result again, or backward throws. Its C++ effects happen twice.
/// It may write only to tensors that it has made, but for the built-in modules' running statistics.
Tensor recompute(Function segment, const Inputs& inputs);

/// recompute, under PyTorch's name for it. Elsewhere in spool, a checkpoint is a saved run.
inline Tensor checkpoint(Function segment, const Inputs& inputs) {
  return recompute(std::move(segment), inputs);
}

}  // namespace spool
