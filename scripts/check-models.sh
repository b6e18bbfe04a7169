#!/usr/bin/env bash
# Holds published models and their tokenizers against transformers, sentence-transformers, PEFT,
# timm and tokenizers:
# scripts/check-models.sh [NAME OR FOLDER]...
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

names=("$@")
((${#names[@]})) || names=("${usual_models[@]}")
install_packages build test models download languages
install_models_peer
folders=()
for name in "${names[@]}"; do
  folder=$("$root/scripts/download.sh" "$name")
  folders+=("$(realpath "$folder")")
done
configure release -DBUILD_TESTING=ON -DSPOOL_MODELS=ON
build release spool_tests

out=$root/build/checked-models
rm -rf "$out"
record=("$peers/models/bin/python" -B -E -s "$root/tests/fixtures/record_models.py" "$out")
"${record[@]}" "${folders[@]}"
SPOOL_RECORDED_MODELS=$out "$root/build/release/tests/spool_tests" '[recorded]'
"${record[@]}"

# The tiny models too, since only here do the peers load what spool saves.
record=("$peers/models/bin/python" -B -E -s -W ignore "$root/tests/fixtures/record_text_tasks.py" "$out-tasks")
"${record[@]}" "${folders[@]}" "$root"/tests/fixtures/text_tasks/*
SPOOL_RECORDED_MODELS=$out-tasks "$root/build/release/tests/spool_tests" '[recorded-tasks]'
"${record[@]}"
