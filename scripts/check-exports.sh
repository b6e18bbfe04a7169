#!/usr/bin/env bash
# Holds what onnx::save writes in the tests against onnx.checker and onnxruntime.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build test onnx python
install_python onnxruntime onnx==1.24.0 onnxruntime==1.32.0 safetensors==0.8.0
configure release -DBUILD_TESTING=ON -DSPOOL_ONNX=ON
build release spool_tests

out=$root/build/exports
rm -rf "$out"
SPOOL_ONNX_EXPORTS=$out "$root/build/release/tests/spool_tests" '[onnx-exports]'
"$root/build/onnxruntime/bin/python" -B "$root/tests/fixtures/check_onnx_exports.py" "$out"
