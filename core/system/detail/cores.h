#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace spool::detail {

inline constexpr int most_cores = 8192;

/// For each of `most_cores`, 1 if the process may run on it. Only Linux tells which those are.
std::vector<int> cores_of(int64_t process);

/// The count of cores that the process may use, within its quota and its own OpenMP setting.
int usable_cores();

/// Whether the calling thread is inside a parallel region of the program's own OpenMP code.
bool inside_openmp_region();

/// OpenMP may bind the program's threads to a core each. This frees a new thread from the binding
/// that it inherited.
void unbind_from_openmp_place();

inline constexpr double no_cpu_quota = std::numeric_limits<double>::infinity();

/// The cores' worth of time that the process's control groups allow it, as in a container. It reads
/// /proc and /sys below `root`.
double cpu_quota(const std::string& root = "/");

}  // namespace spool::detail
