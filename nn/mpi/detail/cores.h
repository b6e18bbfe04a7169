#pragma once

#include <mpi.h>

namespace spool::detail {

/// Gives this rank a thread for each core of its share: a core that it may run on is divided among
/// all the ranks of its machine that may run there. Every rank calls it. Returns its rank
/// among those.
int share_cores(MPI_Comm ranks);

}  // namespace spool::detail
