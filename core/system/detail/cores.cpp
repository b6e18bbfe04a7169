#include <spool/core/system/detail/cores.h>
#include <spool/core/system/detail/process.h>

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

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

int count_openmp_places() { return omp_get_num_places ? omp_get_num_places() : 0; }

// The main thread's, and those of all of OpenMP's places.
std::vector<int> own_cores() {
  std::vector<int> allowed = cores_of(process_id());
  for (int place = 0; place < count_openmp_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) allowed[core % most_cores] = 1;
  }
  return allowed;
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

#if SPOOL_LINUX
using CoreSet = std::array<cpu_set_t, most_cores / CPU_SETSIZE>;

std::vector<int> cores_of(int64_t process) {
  CoreSet set{};
  sched_getaffinity(static_cast<pid_t>(process), sizeof set, set.data());
  std::vector<int> allowed(most_cores);
  for (int core = 0; core < most_cores; ++core)
    allowed[core] = CPU_ISSET_S(core, sizeof set, set.data()) ? 1 : 0;
  return allowed;
}

void unbind_from_openmp_place() {
  if (count_openmp_places() == 0) return;
  const std::vector<int> allowed = own_cores();
  CoreSet set{};
  for (int core = 0; core < most_cores; ++core) {
    if (allowed[core] != 0) CPU_SET_S(core, sizeof set, set.data());
  }
  sched_setaffinity(0, sizeof set, set.data());
}
#else
std::vector<int> cores_of(int64_t /*process*/) {
  std::vector<int> allowed(std::thread::hardware_concurrency(), 1);
  allowed.resize(most_cores);
  return allowed;
}

void unbind_from_openmp_place() {}
#endif

int usable_cores() {
  auto count = static_cast<int>(std::ranges::count(own_cores(), 1));
  if (omp_get_max_threads) count = std::min(count, omp_get_max_threads());
  return static_cast<int>(std::min<double>(count, std::ceil(cpu_quota())));
}

bool inside_openmp_region() { return omp_in_parallel && omp_in_parallel() != 0; }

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
