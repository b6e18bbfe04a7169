#pragma once

#include <spool/autograd/tensor.h>

namespace spool {

/// Rotary positions: turns each pair of features, i and i + features / 2, by the angle
/// position / base^(2 i / features). `positions` broadcasts to x's shape without its last axis,
/// whose size is even. The angles are worked out in float64, where the device has it.
Tensor rope(const Tensor& x, const Tensor& positions, double base = 10000);
/// The same by the angle position * rates[i]. The rates may lie on any device.
Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& rates);

}  // namespace spool
