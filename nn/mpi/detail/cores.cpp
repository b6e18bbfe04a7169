#include <spool/core/detail/warning.h>
#include <spool/core/parallel.h>
#include <spool/core/system/detail/cores.h>
#include <spool/core/system/detail/process.h>
#include <spool/nn/mpi/detail/cores.h>

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace spool::detail {
namespace {

int64_t count_in_use(const std::vector<int>& cores) {
  return std::ssize(cores) - std::ranges::count(cores, 0);
}

}  // namespace

int share_cores(MPI_Comm ranks) {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  const std::vector<int> own = cores_of(process_id());
  std::vector<int> users(own.size());
  MPI_Allreduce(own.data(), users.data(), most_cores, MPI_INT, MPI_SUM, machine);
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
  const int64_t offered = count_in_use(cores_of(parent_process_id()));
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
