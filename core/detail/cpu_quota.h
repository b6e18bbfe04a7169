#pragma once

#include <limits>
#include <string>

namespace spool::detail {

inline constexpr double no_cpu_quota = std::numeric_limits<double>::infinity();

/// The cores' worth of time that the process's control groups allow it, as in a container. It reads
/// /proc and /sys below `root`.
double cpu_quota(const std::string& root = "/");

}  // namespace spool::detail
