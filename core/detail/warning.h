#pragma once

#include <string_view>

namespace spool::detail {

/// A call in a user's program: the __builtin_return_address(0) of the function that it calls.
using CallAddress = const void*;

/// Prints a warning, unless set_warnings has turned them off.
void warn(std::string_view message);

/// Warns of "`op` at train.cpp:42 `finding`", the first time for each place.
void warn_once(CallAddress call, std::string_view op, std::string_view finding);

}  // namespace spool::detail
