#pragma once

#include <spool/core/base/error.h>

#include <cstdint>
#include <limits>
#include <string_view>

namespace spool::detail {

/// Refuses an option outside [0, limit), which NaN always is.
inline void check_option(std::string_view owner, std::string_view option, double value,
                         double limit = std::numeric_limits<double>::infinity()) {
  if (!(value >= 0 && value < limit))
    throw ValueError("{}: {} is {}; it must be in [0, {})", owner, option, value, limit);
}

inline void check_count(std::string_view owner, std::string_view option, int64_t value,
                        int64_t least) {
  if (value < least)
    throw ValueError("{}: {} is {}; it must be at least {}", owner, option, value, least);
}

}  // namespace spool::detail
