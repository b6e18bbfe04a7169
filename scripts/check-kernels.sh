#!/usr/bin/env bash
# Runs the table of instructions in Oclgrind, which simulates a GPU, and reports each data race,
# missing barrier and access out of bounds: scripts/check-kernels.sh [CATCH2 OPTIONS]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test opencl oclgrind
configure release -DBUILD_TESTING=ON
build release spool_tests

log=build/oclgrind.log
(($#)) || set -- '[table]'
# As the only platform. The oclgrind command would preload it, which a driver loaded by name ignores.
OCL_ICD_VENDORS=$(find /usr/lib -name liboclgrind-rt-icd.so -print -quit | grep .)
export OCL_ICD_VENDORS OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 OCLGRIND_LOG=$log
SPOOL_TEST_DEVICE=opencl SPOOL_CACHE_DIR=build/oclgrind-kernels build/release/tests/spool_tests "$@"
if [[ -s $log ]]; then
  head -n 40 "$log"
  echo "Oclgrind found faults. All of them are in $log." >&2
  exit 1
fi
