#!/usr/bin/env bash
# Builds the library's tests and runs them. With --all it also tries whole programs, such as the examples.
#   scripts/test.sh [release | debug | sanitizers | threads] [--all] [CTEST OPTIONS]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

preset=release
if (($#)) && [[ $1 != -* ]]; then
  preset=$1
  shift
fi

target=library_tests
chosen=(--label-regex library)
if [[ ${1-} == --all ]]; then
  target=all
  chosen=()
  shift
fi

install_packages build test models onnx "$preset"
configure "$preset" -DBUILD_TESTING=ON
build "$preset" "$target"
cd "$root"
ctest --preset "$preset" --parallel "$(nproc)" --no-tests=error "${chosen[@]}" "$@"
