#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// x -> its running sums along `axis`, from the start or from the end. Both are row-major, and
/// floating or int64. float32 is summed in float64, on a device that has it. On the CPU, the sums
/// of float32 may also be float64.
struct Scan {
  int axis;
  bool from_end;
};

Array running_sum(const Array& x, int axis, bool from_end, std::optional<DType> dtype = {});

}  // namespace spool::detail::kernels
