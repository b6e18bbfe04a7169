#pragma once

#include <spool/debug/detail/problem.h>
#include <spool/debug/gradcheck.h>

namespace spool::detail {

/// Says why a function's gradient is not its slope, where each of its Operators is right alone.
std::string explain_off_the_tape(const Problem& problem, const GradcheckOptions& options);

}  // namespace spool::detail
