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
(($#)) || set -- --filenames-as-tags '[device][#instructions_test]~[slow]'
SPOOL_TEST_DEVICE=opencl SPOOL_CACHE_DIR=build/oclgrind-kernels \
  oclgrind --data-races --check-api --log "$log" build/release/tests/spool_tests "$@"
if [[ -s $log ]]; then
  head -n 40 "$log"
  echo "Oclgrind found faults. All of them are in $log." >&2
  exit 1
fi
