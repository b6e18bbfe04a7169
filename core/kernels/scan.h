#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// The running sums along `axis` of a floating or int64 array, from its start or from its end.
/// float32 is summed in float64.
Array running_sum(const Array& x, int axis, bool from_end);

}  // namespace spool::detail::kernels
