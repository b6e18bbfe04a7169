#!/bin/sh
# rank_resume.sh MPIRUN EXAMPLE_ON_RANKS EXAMPLE: stops one of two ranks with a signal, and resumes.
set -eu
mpirun=$1 on_ranks=$2 alone=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# stop_with SIGNAL: trains into the file SIGNAL, until that exists.
stop_with() {
  rm -f pids
  # shellcheck disable=SC2016
  "$mpirun" 2 sh -c 'echo $$ >>pids; exec "$@"' rank "$on_ranks" --epochs 10000 \
    --checkpoint "$1" --log "curves_$1" >first.txt 2>&1 &
  job=$!
  while [ ! -e "$1" ]; do
    kill -0 $job
    sleep 0.02
  done
  kill -s "$1" "$(tail -n 1 pids)"
  status=0
  wait $job || status=$?
  cat first.txt
  [ $status != 0 ]
}

# Both ranks finish the step and save, and the run goes on as if it had not been stopped.
stop_with TERM
[ "$(grep -c '^saved step' first.txt)" = 1 ]
set -- curves_TERM/events.out.tfevents.*
[ $# = 1 ]
steps=$(($(sed -n 's/^saved step \([0-9]*\) .*/\1/p' first.txt) + 20))
"$mpirun" 2 "$on_ranks" --epochs 10000 --steps $steps --checkpoint TERM | grep resumed
"$mpirun" 2 "$on_ranks" --epochs 10000 --steps $steps --checkpoint whole >whole.txt
cmp TERM whole

# The last checkpoint before a kill resumes on three ranks, and theirs in a program without MPI.
stop_with KILL
learnt='test accuracy (9[7-9]|100)\.'
"$mpirun" 3 "$on_ranks" --epochs 3 --checkpoint KILL | tr '\n' ' ' | grep -E "resumed.*$learnt"
"$alone" --epochs 4 --checkpoint KILL | tr '\n' ' ' | grep -E "resumed.*$learnt"
