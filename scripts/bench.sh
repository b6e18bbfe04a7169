#!/usr/bin/env bash
# Times spool against libtorch and JAX:         scripts/bench.sh [REGEX] [OPTION]...
# Times spool alone, at sizes near each row's:  scripts/bench.sh --near [REGEX] [OPTION]...
# Times single calls and a busy machine:        scripts/bench.sh --costs [REGEX]
# bench/README.md has the method and the options.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

cache=$(realpath -m "${SPOOL_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/spool-bench}")
programs=$root/build/release/bench
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE

build_spool() {
  install_packages build
  [[ -f $root/build/release/build.ninja ]] || configure release -DBUILD_TESTING=OFF
  grep -qx 'SPOOL_BUILD_BENCHMARKS:BOOL=ON' "$root/build/release/CMakeCache.txt" ||
    configure release -DSPOOL_BUILD_BENCHMARKS=ON
  build release "$@"
}

# install_peer NAME PACKAGE...
install_peer() {
  local prefix=$cache/$1
  [[ -f $prefix/installed && $(<"$prefix/installed") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "The peers are installed with micromamba, which is not on the PATH. It is a single program:" >&2
    echo "see \"Micromamba Installation\" in the mamba manual, or run \`conda install -c conda-forge micromamba\`." >&2
    echo "scripts/bench.sh --near needs no peers." >&2
    exit 1
  fi
  echo "Installing $1 from conda-forge into $prefix" >&2
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2
  echo "$*" >"$prefix/installed"
}

# build_libtorch_side NAME
build_libtorch_side() {
  local prefix=$cache/$1 program=$programs/$1
  [[ -x $program && -z $(find "$root"/bench/{peers/libtorch.cpp,stopwatch.h,worker.h} "$prefix/installed" -newer "$program") ]] && return
  echo "Building the side $1" >&2
  "${CXX:-c++}" -std=c++20 -O2 -DNDEBUG "$root/bench/peers/libtorch.cpp" -o "$program" \
    -isystem "$prefix/include" -isystem "$prefix/include/torch/csrc/api/include" \
    -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -ltorch_cpu -lc10
}

near=false
costs=false
arguments=()
for argument in "$@"; do
  case $argument in
    --near) near=true ;;
    --costs) costs=true ;;
    --help | -h) exec sed -n '/^## Options/,/^## What/{/^## /!p}' "$root/bench/README.md" ;;
    *) arguments+=("$argument") ;;
  esac
done

if $near; then
  build_spool spool_bench
  SPOOL_NUM_THREADS=${SPOOL_NUM_THREADS:-1} exec "$programs/spool_bench" --mode near "${arguments[@]}"
fi

if $costs; then
  install_peer pytorch pytorch-cpu pandas
  build_spool spool_bench
  # As for the other peers, glibc is told to reuse freed pages.
  MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=$((1 << 34)) \
    exec "$cache/pytorch/bin/python" -B -E -s "$root/bench/costs.py" "$programs/spool_bench" "${arguments[@]}"
fi

install_peer libtorch-mkl 'libtorch>=2.13=cpu_mkl*'
install_peer libtorch-openblas 'libtorch>=2.13=cpu_generic*' 'libblas=*=*openblas' 'libopenblas=*=openmp*'
install_peer jax 'jax>=0.10' 'jaxlib=*=cpu*'
build_spool spool_bench spool_bench_peak
build_libtorch_side libtorch-mkl
build_libtorch_side libtorch-openblas
exec "$cache/jax/bin/python" -B -E -s "$root/bench/compare.py" --build "$programs" --cache "$cache" "${arguments[@]}"
