#pragma once

#include <spool/autograd/node.h>
#include <spool/debug/detail/problem.h>
#include <spool/debug/gradcheck.h>

namespace spool::detail {

/// Refuses options that make no sense.
void check_options(const GradcheckOptions& options);

/// Checks a problem as a whole, up to `options.order`. It names no culprit.
GradcheckReport check_whole(const Problem& problem, const GradcheckOptions& options);

/// Checks one Operator alone, on the values that it met. The node must have a Recording.
GradcheckReport check_alone(Node& node, const GradcheckOptions& options);

/// Runs `check(true)` in float64, and `check(false)` if an op in it takes float32 only.
GradcheckReport check_widened(const std::function<GradcheckReport(bool widen)>& check);

}  // namespace spool::detail
