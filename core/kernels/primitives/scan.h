#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// x -> its running sums along `axis`, from the start or from the end. Both are row-major, and
/// floating or int64. float32 is summed in float64, on a device that has it.
struct Scan {
  int axis;
  bool from_end;
};

Array running_sum(const Array& x, int axis, bool from_end);

}  // namespace spool::detail::kernels
