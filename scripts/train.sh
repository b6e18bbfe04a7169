#!/usr/bin/env bash
# Builds one example and runs it: scripts/train.sh [EXAMPLE] [ITS OPTIONS]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

example=fashion_mlp
if (($#)) && [[ $1 != -* ]]; then
  example=$1
  shift
fi
if [[ ! -f $root/examples/$example.cpp ]]; then
  echo "There is no example '$example'. There are:" >&2
  basename -s .cpp "$root"/examples/*.cpp | sed 's/^/  /' >&2
  exit 2
fi

# The example's data is not needed to show its help, or to read the user's own.
groups=(build "$example")
for argument in "$@"; do
  case $argument in --data | --data=* | --help | -h) groups=(build) ;; esac
done
install_packages "${groups[@]}"

[[ -f $root/build/release/build.ninja ]] || configure release -DBUILD_TESTING=OFF
build release "$example"
exec "$root/build/release/examples/$example" "$@"
