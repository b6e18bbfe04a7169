#pragma once

#include <spool/core/dtype.h>
#include <spool/core/kernels/cpu/loop/slab.h>

namespace spool::detail::kernels::cpu {

/// Copies plane 1 to plane 0, for elements of `width` bytes.
SlabKernel copy_kernel(int64_t width);
/// The same with a conversion.
SlabKernel copy_kernel(DType to, DType from);

}  // namespace spool::detail::kernels::cpu
