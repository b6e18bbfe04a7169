#pragma once

// Which device an op runs on.
#include <spool/autograd/inputs.h>

#include <array>

namespace spool::detail {

/// The operands' device. Refuses two in the name of `op`, except that a tensor of rank 0 on the CPU
/// goes with any.
Device common_device(std::string_view op, std::span<const Tensor> operands);
inline Device common_device(std::string_view op, const Tensor& a, const Tensor& b) {
  return a.device() == b.device() ? a.device() : common_device(op, std::array{a, b});
}

/// The same for an op that writes into `target`, which cannot go anywhere.
void check_reaches(std::string_view op, const Tensor& operand, const Tensor& target);

/// to(), recorded even where x is on the device already.
Tensor record_transfer(const Tensor& x, Device device);

}  // namespace spool::detail
