#!/usr/bin/env bash
# Trains the starter project, outside the checkout, in every way of depending on spool, and measures
# the install and a small program's compile time: scripts/check-package.sh
# It checks the last commit. It installs the .deb on this machine, and removes it again.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

fail() {
  echo "check-package: $*" >&2
  exit 1
}

# Shows a command's output only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1) || fail "$* failed:"$'\n'"$log"
}

# trains WAY PROGRAM
trains() {
  local result
  result=$("$2" | tail -n 1)
  echo "$1: $result"
  [[ $result =~ accuracy\ (9[5-9]|100)\. ]] || fail "the starter did not learn"
}

# starter_trains WAY SOURCE BUILD [CMAKE OPTION]...
starter_trains() {
  quietly cmake -G Ninja -S "$2" -B "$3" "${@:4}"
  quietly cmake --build "$3"
  trains "$1" "$3/train"
}

# Prints the least user time of three compiles of the program on stdin, in milliseconds.
compile_time() {
  local TIMEFORMAT=%3U
  cat >timed.cpp
  for _ in 1 2 3; do
    { time c++ -std=c++20 -O2 -Istatic/include -c timed.cpp; } 2>&1
  done | tr -d ., | sort -n | sed -n '1s/^0*//p'
}

dpkg-query -W -f '${db:Status-Status}' libspool-dev 2>/dev/null | grep -qx installed &&
  fail "libspool-dev is installed. Remove it first, or it would be found in place of this commit."
install_packages build onnx package
as_root=()
((EUID == 0)) || as_root=(sudo)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

work=$(mktemp -d)
clean_up() {
  [[ ! -v deb ]] || "${as_root[@]}" dpkg --purge libspool-dev >/dev/null
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"
git clone --quiet "$root" spool
cp -r spool/starter starter

# In one build folder, ccache hands the shared library the objects of the static one.
quietly cmake -S spool --preset deb -B build -DBUILD_SHARED_LIBS=OFF -DCMAKE_INSTALL_LIBDIR=lib
for kind in static shared; do
  [[ $kind == static ]] || quietly cmake build -DBUILD_SHARED_LIBS=ON
  quietly cmake --build build
  quietly cmake --install build --prefix "$work/before-the-move"
  mv before-the-move $kind
  size=$(du -s --apparent-size --block-size=1000 $kind | cut -f 1)
  echo "$kind install: $size kB"
  ((size < 15000)) || fail "the install is over 15 MB"
  ! grep -rlF "$work" $kind || fail "those files name the folder that they were built in"

  starter_trains "$kind install, find_package" starter with-$kind -DCMAKE_PREFIX_PATH="$work/$kind"
  read -ra flags < <(PKG_CONFIG_PATH=$work/$kind/lib/pkgconfig pkg-config --cflags --libs spool)
  quietly c++ -std=c++20 starter/train.cpp "${flags[@]}" -Wl,-rpath,"$work/$kind/lib" -o train
  trains "$kind install, pkg-config" ./train
done

quietly cmake -S spool --preset deb -B build -UCMAKE_INSTALL_LIBDIR
quietly cmake --build build --target package
deb=$(echo "$work"/build/libspool-dev_*.deb)
dpkg-deb --field "$deb" Depends
[[ $(dpkg-deb --contents "$deb" | grep -c 'doc/libspool-dev/.*\.copyright$') == 4 ]] || fail "a notice is missing"
quietly "${as_root[@]}" dpkg --install "$deb"
starter_trains ".deb, find_package" /usr/share/spool/starter with-deb
read -ra flags < <(pkg-config --cflags --libs spool)
quietly c++ -std=c++20 starter/train.cpp "${flags[@]}" -o train
trains ".deb, pkg-config" ./train
quietly "${as_root[@]}" dpkg --purge libspool-dev
unset deb

starter_trains "git URL" starter with-git -DSPOOL_GIT_URL="file://$work/spool" \
  -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
commands=$(grep '"command"' with-git/compile_commands.json)
! grep -E 'spool-src/(tests|examples|bench)/' <<<"$commands" || fail "the subproject builds those"
! grep -E ' -(O|W|w|f|g|DNDEBUG|DHWY|DSPOOL).*train\.cpp' <<<"$commands" || fail "flags were passed on"
! grep -vE ' -O2 |train\.cpp' <<<"$commands" || fail "those were compiled without optimization"
! grep -E '^(BUILD_TESTING|CMAKE_BUILD_TYPE):.*=.' with-git/CMakeCache.txt || fail "spool set those"
! grep -F spool-src/onnx/ <<<"$commands" || fail "the subproject builds spool::onnx unasked"
quietly cmake with-git -DSPOOL_ONNX=ON
quietly cmake --build with-git --target spool_onnx

with_spool=$(compile_time <<'END'
#include <spool/spool.h>
int main() { fmt::print("{}\n", sum(spool::randn({2, 3}))); }
END
)
without=$(compile_time <<'END'
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <fmt/core.h>
int main() { fmt::print("{}\n", 1); }
END
)
echo "compile time: $with_spool ms with spool, $without ms with standard headers and fmt"
((2 * with_spool <= 3 * without)) || fail "that is more than half as long again"
