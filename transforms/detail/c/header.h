#pragma once

#include <spool/transforms/detail/c/plan.h>

namespace spool::detail::c {

/// The whole file. `name` may be any text.
std::string print_header(const Plan& plan, std::string_view name);

}  // namespace spool::detail::c
