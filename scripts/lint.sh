#!/usr/bin/env bash
# Checks the format of all the code and the reference page, and runs clang-tidy: scripts/lint.sh
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test models onnx lint python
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
# The commands are GCC's, so they lack what cmake/development.cmake tells Clang.
run-clang-tidy-19 -p build/lint -j "$(nproc)" -quiet \
  -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-deprecated-declarations 2>&1 |
  { grep -vE 'warnings? generated|^$' || true; }
