#!/usr/bin/env bash
# Checks the format of all the code and the reference page, and runs clang-tidy: scripts/lint.sh
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test mpi models onnx lint python
files() { git ls-files -z --cached --others --exclude-standard "$@"; }

files '*.h' '*.cpp' | xargs -0 clang-format-19 --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources

install_python python ruff==0.17.8 mypy==2.5.0
files '*.py' | xargs -0 build/python/bin/ruff check --quiet
files '*.py' | xargs -0 build/python/bin/ruff format --check --quiet
files '*.py' | xargs -0 build/python/bin/mypy

scripts/reference.py | diff docs/reference.md - ||
  { echo "The headers have changed. Run: scripts/reference.py > docs/reference.md" >&2 && exit 1; }

configure lint
# Two types of one name link without a word, and then run each other's inline members. So all the
# headers are compiled together, but for Highway's and the one that needs Eigen by its usual name.
files '*.h' ':!tests' ':!bench' ':!*-inl.h' ':!ops/eigen.h' | xargs -0 printf '#include <spool/%s>\n' |
  mpicxx -std=c++20 -fsyntax-only -Ibuild/lint/include -isystem /usr/include/eigen3 -x c++ -

# The commands are GCC's, so they lack what cmake/development.cmake tells Clang.
run-clang-tidy-19 -p build/lint -j "$(nproc)" -quiet \
  -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-deprecated-declarations 2>&1 |
  { grep -vE 'warnings? generated|^$' || true; }
