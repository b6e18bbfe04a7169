#!/bin/sh
# rank_fault.sh PATTERN COMMAND...: the job has to fail by itself, and to say why.
pattern=$1
shift
status=0
output=$(timeout --kill-after 5 30 "$@" 2>&1) || status=$?
echo "$output"
echo "status $status"
[ $status != 0 ] && [ $status != 124 ] && echo "$output" | tr '\n' ' ' | grep -qiE "$pattern" &&
  ! echo "$output" | grep -qE 'Sanitizer|runtime error:'
