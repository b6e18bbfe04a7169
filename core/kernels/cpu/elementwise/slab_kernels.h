#pragma once

// The elementwise kernels that vectors.h does not have.
#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/primitives/generate.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/core/kernels/primitives/reduce.h>

namespace spool::detail::kernels::cpu {

/// Copies plane 1 to plane 0, with a conversion if the dtypes differ.
SlabKernel copy_kernel(DType to, DType from);

/// For comparisons, `where`, and the formulas that keep integers whole. The dtype is the inputs'.
/// It takes any strides.
SlabKernel plain_kernel(Formula formula, DType dtype);

/// For a floating dtype: the constant that a reduction starts from. They all lie in one object.
std::byte* identity_in_memory(Reducer reducer, DType dtype);

/// Writes the first `count` factors, `stride` elements apart. For float and double.
template <class T>
void write_factors(const DropoutFactors& factors, int64_t count, T* out, int64_t stride);

}  // namespace spool::detail::kernels::cpu
