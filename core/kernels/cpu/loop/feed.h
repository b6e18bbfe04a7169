#pragma once

#include <spool/core/kernels/cpu/loop/binder.h>
#include <spool/core/kernels/cpu/loop/loop.h>

namespace spool::detail::kernels::cpu {

/// Runs a vector kernel over a loop whose output is dense, on the calling thread.
///
/// A vector kernel takes only column strides of 1 (dense) and 0 (constant along the row). This
/// brings every other layout into that form, through buffers that stay in the first-level cache.
void feed(const Loop& loop, SlabKernel kernel, Binder* binder = nullptr);

}  // namespace spool::detail::kernels::cpu
