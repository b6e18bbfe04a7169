#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>

namespace spool::detail::kernels::cpu {

/// Copies plane 1 to plane 0, for elements of `width` bytes.
SlabKernel copy_kernel(int64_t width);

}  // namespace spool::detail::kernels::cpu
