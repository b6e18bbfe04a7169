#pragma once

namespace spool::mpi {

/// A Run that is made while this lives is shared among the processes that mpirun started, with a
/// Group and a DataParallel of its own. Rank 0 alone prints.
class RunOnRanks {
 public:
  [[nodiscard]] RunOnRanks() noexcept;
  RunOnRanks(const RunOnRanks&) = delete;
  RunOnRanks& operator=(const RunOnRanks&) = delete;
  ~RunOnRanks();
};

}  // namespace spool::mpi
