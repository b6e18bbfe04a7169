#pragma once

#include <spool/core/kernels/operands.h>

namespace spool::detail::kernels {

/// int64 targets, and floating weights with one for each class -> the members of WeighedTargets.
/// All but the weights are row-major. A target that is no class is left out as an ignored one is.
struct WeighTargets {
  int64_t ignored;
  bool average;
};
void decompose(const WeighTargets& instruction, Operands inputs, Operands outputs);

/// What a classification loss makes of its targets.
struct WeighedTargets {
  Array classes;  ///< the targets, with 0 for an ignored one
  /// Each target's term is this times its class's log probability: -weight / divisor, or 0 for an
  /// ignored one.
  Array factors;
  /// Of rank 0: the counted targets' total weight if `average` holds and that is not 0, and else 1.
  Array divisor;
};

WeighedTargets weigh_targets(const Array& targets, const Array& weights, int64_t ignored,
                             bool average);

}  // namespace spool::detail::kernels
