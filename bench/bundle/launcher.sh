#!/bin/sh
# Starts the program of its own name with the bundle's libraries, which Python must not see.
here=$(dirname "$0")/..
LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}${BUNDLE_WHEELS:+:$BUNDLE_WHEELS} \
  exec "$here/programs/$(basename "$0")" "$@"
