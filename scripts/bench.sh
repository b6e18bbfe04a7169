#!/usr/bin/env bash
# Times spool against libtorch and JAX:         scripts/bench.sh [REGEX] [OPTION]...
# Times spool alone, at sizes near each row's:  scripts/bench.sh --near [REGEX] [OPTION]...
# Times single calls and a busy machine:        scripts/bench.sh --costs [REGEX]
# Times published models:                       scripts/bench.sh --models [REGEX]
# bench/README.md has the method and the options.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

programs=$root/build/release/bench
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE

build_spool() {
  install_packages build
  [[ -f $root/build/release/build.ninja ]] || configure release -DBUILD_TESTING=OFF
  grep -qx 'SPOOL_BUILD_BENCHMARKS:BOOL=ON' "$root/build/release/CMakeCache.txt" ||
    configure release -DSPOOL_BUILD_BENCHMARKS=ON
  build release "$@"
}

# build_libtorch_side NAME
build_libtorch_side() {
  local prefix=$peers/$1 program=$programs/$1
  [[ -x $program && -z $(find "$root"/bench/{peers/libtorch.cpp,stopwatch.h,worker.h} "$prefix/installed" -newer "$program") ]] && return
  echo "Building the side $1" >&2
  "${CXX:-c++}" -std=c++20 -O2 -DNDEBUG "$root/bench/peers/libtorch.cpp" -o "$program" \
    -isystem "$prefix/include" -isystem "$prefix/include/torch/csrc/api/include" \
    -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -ltorch_cpu -lc10
}

near=false
costs=false
models=false
arguments=()
for argument in "$@"; do
  case $argument in
    --near) near=true ;;
    --costs) costs=true ;;
    --models) models=true ;;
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
    exec "$peers/pytorch/bin/python" -B -E -s "$root/bench/costs.py" "$programs/spool_bench" "${arguments[@]}"
fi

if $models; then
  install_packages build models download
  install_models_peer
  folders=()
  for name in "${usual_models[@]}"; do folders+=("$("$root/scripts/download.sh" "$name")"); done
  configure release -DSPOOL_MODELS=ON
  build_spool spool_bench_pretrained
  exec "$peers/models/bin/python" -B -E -s "$root/bench/pretrained.py" "$programs/spool_bench_pretrained" "${folders[@]}" "${arguments[@]}"
fi

install_peer libtorch-mkl 'libtorch>=2.13=cpu_mkl*'
install_peer libtorch-openblas 'libtorch>=2.13=cpu_generic*' 'libblas=*=*openblas' 'libopenblas=*=openmp*'
install_peer jax 'jax>=0.10' 'jaxlib=*=cpu*'
build_spool spool_bench spool_bench_peak
build_libtorch_side libtorch-mkl
build_libtorch_side libtorch-openblas
exec "$peers/jax/bin/python" -B -E -s "$root/bench/compare.py" --build "$programs" --cache "$peers" "${arguments[@]}"
