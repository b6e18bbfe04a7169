#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// A dense copy in x's memory order. It stays on the tape; `clone(x.detach())` is a snapshot.
[[nodiscard]] Tensor clone(const Tensor& x);

/// x itself if it is dense and row-major, or else such a copy.
[[nodiscard]] Tensor contiguous(const Tensor& x);

/// x itself if it has the dtype, or else a converted copy. Floats are truncated to integers, with
/// NaN as 0, and a result that is not floating has no gradient.
[[nodiscard]] Tensor cast(const Tensor& x, DType dtype);

}  // namespace spool
