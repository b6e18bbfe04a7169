#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// terms, links -> out, in which each element is its term, plus its link times the element before
/// it along `axis`, or `from_end` the one after it. Link i lies between the elements i and i + 1,
/// so there is one fewer. All are row-major, and floating or int64.
struct LinkedScan {
  int axis;
  bool from_end;
};
void decompose(const LinkedScan& instruction, Operands inputs, Operands outputs);

Array linked_scan(const Array& terms, const Array& links, int axis, bool from_end);

}  // namespace spool::detail::kernels
