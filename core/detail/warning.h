#pragma once

#include <string_view>

namespace spool::detail {

/// Prints a warning, unless set_warnings has turned them off.
void warn(std::string_view message);

}  // namespace spool::detail
