#pragma once

#include <spool/core/array.h>

namespace spool::detail::kernels {

/// What a classification loss makes of its targets. The arrays have the targets' shape.
struct WeighedTargets {
  Array classes;  ///< int64, with 0 for an ignored target
  Array factors;  ///< each target's term is this times its class's log probability
  double divisor;
  std::optional<int64_t> stray = {};  ///< a target that is no class; the rest is then unfinished
};

/// For int64 targets, and floating weights with one for each class. A factor is -weight / divisor,
/// or 0 for an ignored target. The divisor is the counted targets' total weight if `average` holds
/// and that is not 0, and otherwise 1.
WeighedTargets weigh_targets(const Array& targets, const Array& weights, int64_t ignored,
                             bool average);

/// values * factors, in the values' shape, where a factor of 0 gives 0 even for an infinity or a
/// NaN. They are floating, and their elements pair up in row-major order.
Array scale_or_drop(const Array& values, const Array& factors);

}  // namespace spool::detail::kernels
