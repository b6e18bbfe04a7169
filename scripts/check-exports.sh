#!/usr/bin/env bash
# Holds what onnx::save writes in the tests against onnx.checker and onnxruntime.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build test onnx python
install_python onnx==1.19.1 onnxruntime==1.23.2 safetensors==0.6.2
configure release -DBUILD_TESTING=ON -DSPOOL_ONNX=ON
build release spool_tests

out=$root/build/exports
rm -rf "$out"
SPOOL_ONNX_EXPORTS=$out "$root/build/release/tests/spool_tests" '[onnx-exports]'
"$root/build/python/bin/python" -B "$root/tests/fixtures/check_onnx_exports.py" "$out"
