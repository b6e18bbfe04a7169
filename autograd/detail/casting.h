#pragma once

#include <spool/autograd/node.h>

namespace spool::detail {

/// A copy of x in `dtype`, on the tape.
Tensor record_cast(const Tensor& x, DType dtype);

/// run(), with the 16-bit inputs cast to float32. The float32 results are cast back, unless another
/// floating input is wider and has an axis.
TensorList run_in_float32(Ref<Node> node, const Inputs& inputs);

}  // namespace spool::detail
