#!/usr/bin/env bash
# Holds onnx::load against onnxruntime: on three real models, whose compiled forms it also times, and
# on single nodes with random attributes. It also runs the node tests of the newest ONNX.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages build test onnx
install_models_peer
configure release -DBUILD_TESTING=ON -DSPOOL_ONNX=ON
build release spool_tests

out=$root/build/checked-onnx
tests=$root/build/release/tests/spool_tests
python=("$peers/models/bin/python" -B -E -s)
rm -rf "$out"
"${python[@]}" "$root/tests/fixtures/onnx_nodes.py" "$out/nodes"
"${python[@]}" "$root/tests/fixtures/onnx_models.py" "$out/models"

newest=$("${python[@]}" -c 'import onnx; print(onnx.__path__[0])')/backend/test/data/node
for folder in "$newest" "$out/nodes"; do
  SPOOL_ONNX_NODE_TESTS=$folder "$tests" '[onnx-nodes]'
done
SPOOL_ONNX_MODELS=$out/models "$tests" '[onnx-models]'
"${python[@]}" "$root/tests/fixtures/onnx_models.py" "$out/models" "$tests"
