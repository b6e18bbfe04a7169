#!/usr/bin/env bash
# Fuzzes the file readers under ASan and UBSan: scripts/fuzz.sh [SECONDS EACH] [READER]...
# An input that breaks one is kept in build/fuzz. `build/fuzz/tests/fuzz/fuzz_READER FILE` replays it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"

seconds=${1:-120}
readers=("${@:2}")
((${#readers[@]})) || readers=(safetensors npy idx csv tokenizer onnx)
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: scripts/fuzz.sh [SECONDS EACH] [safetensors | npy | idx | csv | tokenizer | onnx]..." >&2
  exit 2
fi

install_packages build test models onnx sanitizers
configure fuzz

for reader in "${readers[@]}"; do
  build fuzz "fuzz_$reader"
  mkdir -p "build/fuzz/corpus/$reader"
  # No input this small has a right to a large allocation, or to much time.
  "build/fuzz/tests/fuzz/fuzz_$reader" -max_total_time="$seconds" -max_len=4096 -malloc_limit_mb=64 \
    -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="build/fuzz/$reader-" \
    "build/fuzz/corpus/$reader" "tests/fuzz/seeds/$reader"
done
