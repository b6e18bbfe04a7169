#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/fast_paths/layers/recurrence.h>

namespace spool::detail::kernels::cpu {

/// Each takes one step of some sequences, whose hidden size is the slab's count of columns. The
/// planes are those of StepArrays. Forward skips a trace that has no data.
struct CellKernels {
  SlabKernel forward, backward;
};

}  // namespace spool::detail::kernels::cpu
