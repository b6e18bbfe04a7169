#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/primitives/reduce.h>

namespace spool::detail::kernels::cpu {

/// Combines a slab's inputs into the values that its output already has. For float32 and float64,
/// on the instruction set in use. It takes what feed() gives.
SlabKernel vector_kernel(Reducer reducer, DType dtype);

}  // namespace spool::detail::kernels::cpu
