#!/bin/sh
# expect_status.sh STATUS COMMAND...: CTest ignores the exit status of a test that has an expected
# output, so this puts a wrong one into the output.
expected=$1
shift
"$@"
status=$?
[ "$status" -eq "$expected" ] || echo "Wrong exit status: $status, not $expected"
