#!/usr/bin/env bash
# Builds the tests and runs them: scripts/test.sh [release | debug | sanitizers | threads] [CTEST OPTIONS]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

preset=release
if (($#)) && [[ $1 != -* ]]; then
  preset=$1
  shift
fi

install_packages build test models onnx "$preset"
configure "$preset" -DBUILD_TESTING=ON
build "$preset"
cd "$root"
ctest --preset "$preset" --parallel "$(nproc)" --no-tests=error "$@"
