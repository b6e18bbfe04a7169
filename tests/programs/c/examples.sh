#!/bin/sh
# examples.sh CXX FOLDER_OF_C_EXAMPLES EFFECT FASHION_MLP: runs those two, and their headers in C.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"$3" --steps 400
"$1" -x c -O2 -I. "$2/effect.c" -lm -o play
# After 200 samples of 0.2, the pedal itself gives tanh(1), or 0.76.
for _ in $(seq 200); do printf '\315\314\114\076'; done | ./play | tail -c 4 | od -An -tf4

data=/usr/share/datasets/fashion-mnist
"$4" --steps 100 --c fashion.h | grep 'test accuracy' >spool.txt
"$1" -x c -O2 -I. "$2/fashion.c" -lm -o classify
zcat $data/t10k-labels-idx1-ubyte.gz $data/t10k-images-idx3-ubyte.gz | ./classify | cmp - spool.txt
echo "C classifies as spool does"
