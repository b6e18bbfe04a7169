// Linked to an example, this shares its Run among the processes that mpirun started.
#include <spool/train/mpi/run_on_ranks.h>

const spool::mpi::RunOnRanks on_ranks;
