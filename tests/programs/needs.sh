#!/bin/sh
# needs.sh WHAT COMMAND...: runs the command if WHAT, a program or a path, is there. If it is not,
# the test is skipped, or with SPOOL_NO_SKIPS set, it fails.
if [ -e "$1" ] || command -v "$1" >/dev/null; then
  shift
  exec "$@"
fi
echo "This test needs $1. scripts/packages.txt lists the packages."
[ -z "${SPOOL_NO_SKIPS-}" ] || exit 1
exit 77
