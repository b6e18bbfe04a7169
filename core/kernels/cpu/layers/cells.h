#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>
#include <spool/core/kernels/fast_paths/layers/recurrence.h>

namespace spool::detail::kernels::cpu {

/// One step of some sequences. Forward reads the first two planes, updates the state, and writes
/// the output and the trace. Backward reads the trace, and has the others' gradients in their
/// places: it reads the output's, updates the state's, and writes the first two.
struct CellStep {
  int64_t rows;
  int64_t size;
  Plane from_input;   ///< the input's share of the gates
  Plane from_hidden;  ///< the hidden state's; its gradient differs from that only in a GRU
  Plane state;        ///< its gradient leaves out what comes through from_hidden
  Plane output;
  Plane trace;  ///< forward skips it if it has no data
};

struct CellKernels {
  void (*forward)(const CellStep&);
  void (*backward)(const CellStep&);
};

}  // namespace spool::detail::kernels::cpu
