#!/usr/bin/env bash
# Builds for aarch64 with Debian's cross compiler, and runs the kernels' tests under qemu-user, with
# and without AES: scripts/check-arm.sh [REGEX OF TEST FILES]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build arm
work=$root/build/arm
sysroot=$work/sysroot
libraries=$sysroot/usr/lib/aarch64-linux-gnu

# The libraries for arm64 are unpacked into a folder, which leaves this system's packages alone.
if [[ ! -f $sysroot/complete ]]; then
  mkdir -p "$sysroot" "$work"/apt/{lists,archives}/partial
  apt=(apt-get -qq -y --no-install-recommends -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o Dir::State="$work/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$work/apt"
    -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --download-only catch2 libdw-dev libeigen3-dev libfmt-dev libhwy-dev \
    libminizip-dev libopenblas-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
  find "$sysroot" -lname '/*' -print0 | while read -rd '' link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  touch "$sysroot/complete"
fi

export PKG_CONFIG_SYSROOT_DIR=$sysroot
export PKG_CONFIG_LIBDIR=$libraries/pkgconfig:$libraries/openblas-pthread/pkgconfig
configure release -B "$work/build" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_SYSROOT="$sysroot" \
  -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  -DSPOOL_{BUILD_EXAMPLES,CUDA,INSTALL,MPI,OPENCL}=OFF \
  -DSPOOL_TESTS="${1:-tests/(core/kernels/(kernels|fast_paths)|ops/(.*/)?(attention|convolution|linalg|decompositions|pooling|ranges|registry|sampling))_test}"
ninja -C "$work/build" -j "$(nproc)" -k 0 spool_tests
tests=$work/build/tests/spool_tests

# Every processor that qemu emulates has AES. So this hides it from the program, and the program is
# searched for the instructions.
aarch64-linux-gnu-g++ -shared -fPIC -x c++ -o "$work/no_aes.so" - <<'END'
#include <dlfcn.h>
#include <sys/auxv.h>
unsigned long getauxval(unsigned long type) noexcept {
  const auto usual = reinterpret_cast<decltype(&getauxval)>(dlsym(RTLD_NEXT, "getauxval"));
  return type == AT_HWCAP ? usual(type) & ~(HWCAP_AES | HWCAP_PMULL) : usual(type);
}
END
if aarch64-linux-gnu-objdump -d "$tests" | grep -E '\s(aes[edim]+c?|pmull2?)\s'; then
  echo "Those instructions need AES." >&2
  exit 1
fi

run() {
  qemu-aarch64 -cpu cortex-a72 -L "$sysroot" -E LD_LIBRARY_PATH="$libraries/openblas-pthread" "$@" "$tests"
}
echo "== with AES"
run
echo "== without AES"
run -E LD_PRELOAD="$work/no_aes.so"
