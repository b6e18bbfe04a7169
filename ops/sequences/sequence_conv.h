#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// A convolution along each sequence of x's last level. Row t sees the `width` rows from
/// t + `start` on, and zeros where those lie outside its own sequence.
///
/// x is [rows, features], and the filter [width * features, out]. The result is [rows, out], with
/// x's LoD.
Tensor sequence_conv(const Tensor& x, const Tensor& filter, int64_t width, int64_t start);

}  // namespace spool
