#!/usr/bin/env bash
# Holds what save_c writes against spool's own results:
#   scripts/check-c.sh            with GCC and Clang, strict warnings and sanitizers
#   scripts/check-c.sh --targets  on a Cortex-M4, as WebAssembly and on Windows, all emulated
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build test sanitizers
configure release -DBUILD_TESTING=ON
build release c_programs

out=$root/build/c-programs
helpers=$root/tests/programs/c
rm -rf "$out"
SPOOL_C_PROGRAMS=$out "$root/build/release/tests/c_programs"
cd "$out"
strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Werror -I"$helpers")

if [[ ${1:-} != --targets ]]; then
  checked="-fsanitize=address,undefined -fno-sanitize-recover=all"
  # shellcheck disable=SC2016
  {
    for program in *.c; do
      echo "$program clang clang-19 -std=c99 $checked"
      echo "$program gcc gcc -std=c99 $checked -DSPOOL_C_PLAIN"
    done
    for program in streaming.c training.c state.c; do
      echo "$program g++ g++ -x c++ -std=c++17 -O3 -march=native"
      echo "$program clang++ clang++-19 -x c++ -std=c++17 -O3 -march=native"
    done
  } | sed "s|\$| ${strict[*]@Q}|" |
    xargs -L1 -P "$(nproc)" bash -c '"${@:2}" "$0" -lm -o "$0.$1" && "./$0.$1" || { echo "$0 fails with $1" >&2; exit 1; }'
  echo "All saved headers agree with spool."
  exit
fi

install_packages c-targets
m4=(arm-none-eabi-gcc -std=c99 -Os -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16)
export WINEPREFIX=$out/wine WINEDEBUG=-all
trap 'wineserver --kill || true' EXIT
for name in streaming training state; do
  "${m4[@]}" "${strict[@]}" --specs=rdimon.specs -Wl,--section-start=.vectors=0 "$name.c" "$helpers/cortex_m4.c" -lm -o "$name.elf"
  timeout 60 qemu-system-arm -M mps2-an386 -display none -semihosting -kernel "$name.elf"
  clang-19 --target=wasm32-wasi --sysroot=/usr -std=c99 -O3 -msimd128 "${strict[@]}" "$name.c" -o "$name.wasm"
  node --no-warnings --experimental-wasi-unstable-preview1 "$helpers/wasi.mjs" "$name.wasm"
  x86_64-w64-mingw32-gcc -std=c99 -O3 "${strict[@]}" "$name.c" -o "$name.exe"
  wine "$name.exe"
  echo "$name agrees with spool on a Cortex-M4, in Node and under Wine."
done

# The header alone, with what it takes from the C library.
for name in streaming_0 training_0; do
  echo "${name}_state state; void (*const all[])(void) = {(void (*)(void))${name}_init, (void (*)(void))${name}_run};" |
    "${m4[@]}" -include "$name.h" -x c - -fstack-usage -nostartfiles --specs=nano.specs -Wl,--gc-sections,-e,all,-u,state -lm -o "$name.elf"
  arm-none-eabi-size "$name.elf" | awk -v name="$name" 'NR == 2 { print name ":", $1 + $2, "bytes of flash and", $2 + $3, "of RAM" }'
  cut -f2 "$name"*.su | sort -n | tail -3 | awk '{ total += $1 } END { print "  and its three largest frames take", total, "of the stack" }'
done
