#!/usr/bin/env bash
# Fetches a model from the Hugging Face hub, and prints its folder: scripts/download.sh OWNER/NAME
# A folder is printed as it is. HF_ENDPOINT names a mirror, and SPOOL_MODELS_DIR the place for the
# models. A download that breaks off goes on from there the next time.
set -euo pipefail

fail() {
  echo "download.sh: $*" >&2
  exit 1
}

(($# == 1)) || fail "give one name, such as distilbert/distilgpt2"
name=$1
[[ ! -d $name ]] || exec printf '%s\n' "$name"
part='[A-Za-z0-9_][A-Za-z0-9_.-]*'
[[ $name =~ ^$part(/$part)?$ ]] || fail "$(printf %q "$name") is no folder, and no name such as distilbert/distilgpt2"

models=${SPOOL_MODELS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/spool/models}
folder=$models/${name/\//--}
# The folder gets its name only once it is whole. One process at a time fills it.
partial=$models/.partial/${name/\//--}
[[ ! -d $folder ]] || exec printf '%s\n' "$folder"
mkdir -p "$models/.partial"
exec 9>"$partial.lock"
flock 9
[[ ! -d $folder ]] || exec printf '%s\n' "$folder"
mkdir -p "$partial"

header() { sed -n "s/^$1: *//Ip" <<<"$headers" | tr -cd 'A-Za-z0-9\n' | tail -n 1; }

# fetch FILE: false if the model has none. A piece is named for its version, so two never mix.
fetch() {
  local url=${HF_ENDPOINT:-https://huggingface.co}/$name/resolve/main/$1 headers status piece
  headers=$(curl --silent --show-error --location --head --write-out '%{http_code}' "$url") ||
    fail "cannot reach $url"
  status=${headers##*$'\n'}
  [[ $status != 404 ]] || return 1
  [[ $status == 200 ]] || fail "$url answers $status. Is the name right, and the model public?"
  piece=$partial/.$1.$(header etag)
  if [[ ! -f $piece || $(stat -c %s "$piece") != "$(header content-length)" ]]; then
    echo "$name: $1" >&2
    curl --fail --location --progress-bar --continue-at - --output "$piece" "$url" || {
      status=$?
      ((status != 33 && status != 36)) || rm -f "$piece"  # the server cannot resume
      fail "the download of $1 broke off. The same command goes on from there."
    }
  fi
  ln -f "$piece" "$partial/$1"
}

fetch config.json || fail "there is no model $name, or it has no config.json"
for file in generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json; do
  fetch $file || true
done
if ! fetch model.safetensors; then
  fetch model.safetensors.index.json || fail "$name has no weights in the safetensors format"
  grep -oE ": *\"$part\\.safetensors\"" "$partial/model.safetensors.index.json" | cut -d '"' -f 2 | sort -u |
    while read -r shard; do fetch "$shard" || fail "$name lacks its shard $shard"; done
fi
rm -f "$partial"/.[!.]*
mv "$partial" "$folder"
printf '%s\n' "$folder"
