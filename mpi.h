#pragma once

// Data-parallel training on several processes. Link spool::mpi.

#include <spool/nn/mpi/data_parallel.h>
#include <spool/nn/mpi/group.h>
#include <spool/spool.h>
#include <spool/train/mpi/run_on_ranks.h>
