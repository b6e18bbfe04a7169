#!/usr/bin/env bash
# Tests spool on a device, trains there, and times it beside PyTorch and JAX: ./run [DEVICE] [SECONDS]
# The device is cuda by default. The benchmark gets what is left of the seconds, 530 by default.
set -uo pipefail
cd "$(dirname "$0")" || exit

device=${1:-cuda}
limit=${2:-530}
python=${PYTHON:-python3}
export SPOOL_CACHE_DIR=${SPOOL_CACHE_DIR:-$PWD/kernels}

# Where there is no toolkit, NVRTC and cuBLAS come with PyTorch's own packages.
BUNDLE_WHEELS=$("$python" -c '
import glob, sys
print(":".join(lib for path in sys.path for lib in glob.glob(path + "/nvidia/*/lib")))')
export BUNDLE_WHEELS

verdicts=()
status=0
# stage NAME SHARE_OF_THE_TIME COMMAND...: runs it, and keeps the last line of what it says.
stage() {
  local start=$SECONDS verdict=passed
  echo "== $1"
  timeout "$((limit * $2 / 100))" "${@:3}" >"$1.log" 2>&1 || { verdict="FAILED ($?)" status=1; }
  tail -n 40 "$1.log"
  verdicts+=("$(printf '%-14s%s in %d s: %s' "$1" "$verdict" $((SECONDS - start)) \
    "$(grep . "$1.log" | tail -n 1)")")
}

stage tests 45 env SPOOL_TEST_DEVICE="$device" bin/spool_tests '[device]~[slow]'
stage fashion_mlp 25 bin/fashion_mlp --device "$device" --data data

echo "== benchmark"
"$python" -B bench/on_gpu.py bin/spool_bench "$device" $((limit - SECONDS - 20)) || status=1
printf '%s\n' "${verdicts[@]}"
exit "$status"
