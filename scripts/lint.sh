#!/usr/bin/env bash
# Checks the format of all the code and the reference page, and runs clang-tidy on what has changed since
# the commit in .ci/linted: scripts/lint.sh [--all]. With --all it reads everything, and moves that mark.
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
files '*.h' ':!tests' ':!bench' ':!examples' ':!*-inl.h' ':!ops/eigen.h' | xargs -0 printf '#include <spool/%s>\n' |
  mpicxx -std=c++20 -fsyntax-only -Ibuild/lint/include -isystem /usr/include/eigen3 -x c++ -

# Prints the source through which clang-tidy reads a file: the file, its twin, or one that includes it.
source_for() {
  local user
  if [[ -f ${1%.*}.cpp ]]; then
    echo "${1%.*}.cpp"
  elif user=$(git grep -lE --untracked "^#include [<\"](spool/$1|([a-z_./]*/)?${1##*/}\")" -- '*.cpp' '*.h' |
    grep -vxF "$1" | awk '/cpp$/ && !source { source = $0 } !first { first = $0 } END { print source ? source : first }') &&
    [[ $user ]]; then
    source_for "$user"
  fi
}

units=(.)
linted=$(<.ci/linted)
if [[ ${1-} != --all ]] && git diff --quiet "$linted" -- .clang-tidy 2>/dev/null; then
  { git diff --name-only --diff-filter=d "$linted" && git ls-files --others --exclude-standard; } |
    while read -r file; do [[ $file != *.h && $file != *.cpp ]] || source_for "$file"; done |
    sed "s|^|$root/|" >build/lint/changed
  # The units keep only those sources, until CMake writes them again.
  mapfile -t units < <(find "$root/build/lint" -name 'unity_*.cxx' -exec grep -lFf build/lint/changed {} +)
  for unit in "${units[@]}"; do
    kept=$(grep -Ff build/lint/changed "$unit")
    echo "$kept" >"$unit"
  done
  mapfile -t -O "${#units[@]}" units <build/lint/changed
  echo "clang-tidy: $(sort -u build/lint/changed | wc -l) sources have changed"
  ((${#units[@]})) || exit 0
fi

# The commands are GCC's, so they lack what cmake/development.cmake tells Clang, and have a flag that it lacks.
sed -i 's/ -femit-class-debug-always//' build/lint/compile_commands.json
run-clang-tidy-19 -p build/lint -j "$(nproc)" -quiet -extra-arg=-Wno-unknown-warning-option \
  -extra-arg=-Wno-deprecated-declarations "${units[@]}" 2>&1 | { grep -vE 'warnings? generated|^$' || true; }

if [[ ${1-} == --all ]] && git diff --quiet HEAD; then git rev-parse HEAD >.ci/linted; fi
