#pragma once

#include <spool/core/base/pinned.h>

namespace spool::mpi {

/// A Run that is made while this lives is shared among the processes that mpirun started, with a
/// Group and a DataParallel of its own. Rank 0 alone prints.
class RunOnRanks : spool::detail::Pinned {
 public:
  [[nodiscard]] RunOnRanks() noexcept;
  ~RunOnRanks();
};

}  // namespace spool::mpi
