#!/bin/sh
# onnx_lab.sh ONNX_SUBJECT ONNX_LAB: a file's names stay text, on the terminal and in the page.
set -eux
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
lab=$2

# refuses CAUSE [ARGUMENT]...
refuses() {
  cause=$1
  shift
  if "$lab" odd.onnx --check "$@" >refusal 2>&1; then exit 1; fi
  grep -F "$cause" refusal
  cat refusal >>printed
}

"$1" odd.onnx
"$lab" odd.onnx --check --html page.html >printed 2>&1
grep -F '"x\x1b[2J</script><script>": float32 ["batch\x1b[2J</script><script>", 3]' printed
grep 'parameters  32 in 2 tensors' printed
grep 'gradcheck passed' printed
grep -F -q 'node\u001b[2J\u003c/script>' page.html

"$lab" odd.onnx 5,3 1 --check | grep 'gradcheck passed'
refuses 'takes 2 shapes, not 1' 5,3
refuses '"5,x" is no shape' 5,x 1
refuses '[5, 4]' 5,4 1

if grep -e "$(printf '\033')" printed page.html || grep -F '2J</script>' page.html; then exit 1; fi
