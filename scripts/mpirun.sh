#!/usr/bin/env bash
# Runs a program on ranks of this machine alone: scripts/mpirun.sh RANKS PROGRAM [ARGUMENT]...
# They talk over shared memory, and may outnumber the cores. MPIEXEC names another launcher.
set -euo pipefail

# Open MPI 4, Open MPI 5 and MPICH each pass over the others' settings.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export UCX_TLS=self,sm HYDRA_IFACE=lo
# Containers forbid one process to read another's memory.
export OMPI_MCA_btl_vader_single_copy_mechanism=none

exec "${MPIEXEC:-mpiexec}" --bind-to none -n "$@"
