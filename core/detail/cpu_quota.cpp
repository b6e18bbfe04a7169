#include <spool/core/detail/cpu_quota.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace spool::detail {
namespace {

// Version 2 has both numbers in one file, and version 1 in two. No limit is "max", or -1.
double quota_of_group(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : no_cpu_quota;
}

}  // namespace

// A line is "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1. Each group on the path
// counts. Inside a container, only the top one may be there.
double cpu_quota(const std::string& root) {
  const std::filesystem::path top = root;
  std::ifstream groups(top / "proc/self/cgroup");
  double least = no_cpu_quota;
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    std::filesystem::path folder = top / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    least = std::min(least, quota_of_group(folder));
    for (const auto& step : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_of_group(folder /= step));
  }
  return least;
}

}  // namespace spool::detail
