#pragma once

#include <spool/autograd/tensor.h>

#include <string_view>

namespace spool {

/// Zeroes each element with probability p, and divides the others by 1 - p. Which ones depends on
/// the current generator and the shape alone. Unless `training`, or with p = 0, it is x itself.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// The same with one draw for each channel of each image in [batch, channels, height, width].
Tensor dropout2d(const Tensor& images, double p = 0.5, bool training = true);

namespace detail {
/// p, unless it is outside 0 .. 1.
double checked_dropout(std::string_view op, double p);
}  // namespace detail

}  // namespace spool
