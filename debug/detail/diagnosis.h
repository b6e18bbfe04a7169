#pragma once

#include <spool/debug/detail/comparison.h>
#include <spool/debug/detail/problem.h>
#include <spool/debug/gradcheck.h>

namespace spool::detail {

/// Names the mistake behind an input's probes, where their errors have a known form.
std::string diagnose(const Comparison& comparison, size_t input, const std::vector<Probe>& probes);

/// Says why a function's gradient is not its slope, where each of its Operators is right alone.
std::string explain_off_the_tape(const Problem& problem, const GradcheckOptions& options);

}  // namespace spool::detail
