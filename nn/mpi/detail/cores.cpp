#include <spool/core/detail/cores.h>
#include <spool/core/detail/warning.h>
#include <spool/core/parallel.h>
#include <spool/nn/mpi/detail/cores.h>

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace spool::detail {
namespace {

// For each core, 1 if the process may run on it.
std::vector<int> cores_of(pid_t process) {
  cpu_set_t set = {};
  sched_getaffinity(process, sizeof set, &set);
  std::vector<int> cores(CPU_SETSIZE);
  for (size_t core = 0; core < cores.size(); ++core) cores[core] = CPU_ISSET(core, &set) ? 1 : 0;
  return cores;
}

int64_t count_in_use(const std::vector<int>& cores) {
  return std::ssize(cores) - std::ranges::count(cores, 0);
}

}  // namespace

int share_cores(MPI_Comm ranks) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  const std::vector<int> own = cores_of(getpid());
  std::vector<int> users(own.size());
  MPI_Allreduce(own.data(), users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
  int rank_on_machine = 0;
  int ranks_on_machine = 1;
  MPI_Comm_rank(machine, &rank_on_machine);
  MPI_Comm_size(machine, &ranks_on_machine);
  MPI_Comm_free(&machine);

  double share = 1e-6;  // for the rounding in a sum of thirds
  for (size_t core = 0; core < own.size(); ++core) {
    if (own[core] != 0) share += 1.0 / users[core];
  }
  suggest_num_threads(static_cast<int>(std::min(share, cpu_quota() / ranks_on_machine)));

  // Unless it is told otherwise, Open MPI binds each of two ranks to a single core.
  int rank = 0;
  MPI_Comm_rank(ranks, &rank);
  const int64_t used = count_in_use(users);
  const int64_t offered = count_in_use(cores_of(getppid()));
  const bool chosen = std::getenv("SPOOL_NUM_THREADS") || std::getenv("OMP_NUM_THREADS");
  if (rank == 0 && used < offered && !chosen) {
    warn(
        fmt::format("the ranks on this machine are bound to {} of its {} cores. To use them all, "
                    "launch with --bind-to none.",
                    used, offered));
  }
  return rank_on_machine;
}

}  // namespace spool::detail
