#!/usr/bin/env bash
# Packs the device tests, Fashion-MNIST and the benchmark for a machine with a GPU and no network:
# scripts/gpu-bundle.sh. docs/devices.md tells how to run the archive.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

install_packages build test opencl
configure release -DBUILD_TESTING=ON -DSPOOL_BUILD_BENCHMARKS=ON
grep -q SPOOL_WITH_CUDA build/release/build.ninja ||
  echo "The CUDA toolkit's headers were not found, so this bundle will run on OpenCL alone." >&2
build release spool_tests fashion_mlp spool_bench

bundle=build/spool-gpu
rm -rf "$bundle"
mkdir -p "$bundle"/{bench/peers,bin,data,lib,programs}
for program in tests/spool_tests examples/fashion_mlp bench/spool_bench; do
  strip -o "$bundle/programs/${program#*/}" "build/release/$program"
  install bench/bundle/launcher.sh "$bundle/bin/${program#*/}"
done
install bench/bundle/run.sh "$bundle/run"
cp bench/{agreement,on_gpu,protocol,worker}.py "$bundle/bench"
cp bench/peers/*.py "$bundle/bench/peers"

# All but the C and C++ runtimes, which the other machine has in this version or a later one.
{
  ldd "$bundle"/programs/* | awk '$2 == "=>" { print $3 }'
  /sbin/ldconfig -p | awk '$1 == "libclblast.so.1" { print $NF }'
} | grep -vE '/lib(c|m|gcc_s|stdc\+\+)\.so' | sort -u | xargs cp -L -t "$bundle/lib"

# Unzipped, since xz packs them tighter.
cp /usr/share/datasets/fashion-mnist/*-ubyte.gz "$bundle/data"
gunzip "$bundle"/data/*

tar -C build -c spool-gpu | xz --threads=0 >"$bundle.tar.xz"
rm -r "$bundle"
du -h "$bundle.tar.xz"
