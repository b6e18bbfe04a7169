#pragma once

#include <spool/autograd/node.h>
#include <spool/debug/detail/problem.h>
#include <spool/debug/gradcheck.h>

#include <optional>

namespace spool::detail {

/// Refuses options that make no sense.
void check_options(const GradcheckOptions& options);

struct Finding : GradcheckReport {
  bool blurred = false;       ///< rounding is large enough to hide a fault in some gradient
  bool has_kink = true;       ///< the slopes on the two sides differ
  bool is_near_miss = false;  ///< it is wrong here and right beside, though there is no kink
  bool defensible = true;     ///< on a kink, the gradient lies between the two sides' slopes
};

/// Checks a problem as a whole, up to `options.order`. It names no culprit. For `one_op`, a
/// gradient on a kink must be defensible; those of several ops need not add up to one that is.
Finding check_whole(const Problem& problem, const GradcheckOptions& options, bool one_op = false);

/// Checks one Operator alone, on the values that it met. The node must have a Recording.
GradcheckReport check_alone(Node& node, const GradcheckOptions& options);

/// The same for one of many: along a few random directions, and in full only if that fails. Nothing
/// for a node without a Recording. What throws has nothing to check, and says why.
std::optional<GradcheckReport> screen(Node& node, GradcheckOptions options = {});

/// Runs `check(true)` in float64, and `check(false)` if an op in it takes float32 only.
GradcheckReport check_widened(const std::function<GradcheckReport(bool widen)>& check);

}  // namespace spool::detail
