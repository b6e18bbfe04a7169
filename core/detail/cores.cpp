#include <spool/core/detail/cores.h>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <vector>

// These are null unless the program uses OpenMP itself.
extern "C" {
[[gnu::weak]] int omp_in_parallel() noexcept;
[[gnu::weak]] int omp_get_max_threads() noexcept;
[[gnu::weak]] int omp_get_num_places() noexcept;
[[gnu::weak]] int omp_get_place_num_procs(int place) noexcept;
[[gnu::weak]] void omp_get_place_proc_ids(int place, int* cores) noexcept;
}

namespace spool::detail {
namespace {

using CoreSet = std::array<cpu_set_t, 8>;

int count_openmp_places() { return omp_get_num_places ? omp_get_num_places() : 0; }

// The main thread's, and those of all of OpenMP's places.
CoreSet cores_of_process() {
  CoreSet set{};
  sched_getaffinity(getpid(), sizeof set, set.data());
  for (int place = 0; place < count_openmp_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) CPU_SET_S(core, sizeof set, set.data());
  }
  return set;
}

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

int usable_cores() {
  const CoreSet set = cores_of_process();
  int count = CPU_COUNT_S(sizeof set, set.data());
  if (omp_get_max_threads) count = std::min(count, omp_get_max_threads());
  return static_cast<int>(std::min<double>(count, std::ceil(cpu_quota())));
}

bool inside_openmp_region() { return omp_in_parallel && omp_in_parallel() != 0; }

void unbind_from_openmp_place() {
  if (count_openmp_places() == 0) return;
  const CoreSet set = cores_of_process();
  sched_setaffinity(0, sizeof set, set.data());
}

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
