#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/primitives/map.h>

namespace spool::detail::kernels::cpu {

/// For float32 and float64, on the instruction set in use. It takes what feed() gives.
SlabKernel vector_kernel(Formula formula, DType dtype);
/// The same without remembering it.
SlabKernel find_vector_kernel(Formula formula, DType dtype);
/// Comes after each change of the instruction set.
void forget_vector_kernels();
/// For what has none: comparisons, `where`, and the formulas that keep integers whole. The dtype is
/// the inputs'. It takes any strides.
SlabKernel plain_kernel(Formula formula, DType dtype);

}  // namespace spool::detail::kernels::cpu
