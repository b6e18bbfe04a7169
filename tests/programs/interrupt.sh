#!/bin/sh
# Stops an example with Ctrl-C's signal, resumes it, and compares it with a run that was not stopped.
set -eu
example=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"$example" --epochs 10000 --checkpoint broken --log curves >first.txt &
trainer=$!
while [ ! -e broken ]; do
  kill -0 $trainer
  sleep 0.02
done
kill -INT $trainer
status=0
wait $trainer || status=$?
cat first.txt
[ $status = 130 ]

steps=$(($(sed -n 's/^saved step \([0-9]*\) .*/\1/p' first.txt) + 20))
"$example" --epochs 10000 --steps $steps --checkpoint broken --log curves >resumed.txt
"$example" --epochs 10000 --steps $steps --checkpoint whole >whole.txt
grep resumed resumed.txt
"$example" --checkpoint broken --seed 1 && exit 1

set -- curves/events.out.tfevents.*
[ $# = 2 ]
[ "$(tail -n 21 resumed.txt)" = "$(tail -n 21 whole.txt)" ]
cmp broken whole
echo "same bits"
