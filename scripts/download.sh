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
# This file says that the folder has been asked for all the files of the list below.
asked=$partial.asked
[[ ! -d $folder || ! -f $asked ]] || exec printf '%s\n' "$folder"
mkdir -p "$models/.partial"
exec 9>"$partial.lock"
flock 9
[[ ! -d $folder || ! -f $asked ]] || exec printf '%s\n' "$folder"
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
  piece=$partial/.${1//\//-}.$(header etag)
  if [[ ! -f $piece || $(stat -c %s "$piece") != "$(header content-length)" ]]; then
    echo "$name: $1" >&2
    curl --fail --location --progress-bar --continue-at - --output "$piece" "$url" || {
      status=$?
      ((status != 33 && status != 36)) || rm -f "$piece"  # the server cannot resume
      fail "the download of $1 broke off. The same command goes on from there."
    }
  fi
  mkdir -p "$(dirname "$target/$1")"
  ln -f "$piece" "$target/$1"
}

# All that the loaders read besides the config and the weights.
fetch_settings() {
  local file inner
  for file in generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json \
    vocab.txt modules.json sentence_bert_config.json config_sentence_transformers.json; do
    [[ -f $target/$file ]] || fetch $file || true
  done
  while read -r inner; do
    [[ $inner == *Normalize ]] || fetch "$inner/config.json" || fail "$name lacks $inner/config.json, which its modules.json needs"
  done < <(grep -soE "\"path\": *\"$part\"" "$target/modules.json" | cut -d '"' -f 4)
  if grep -qs '"vocab_size"' "$target/config.json" && [[ ! -f $target/tokenizer.json && ! -f $target/vocab.txt ]]; then
    echo "download.sh: $name has no tokenizer.json and no vocab.txt, so spool has no tokenizer for it" >&2
  fi
}

# A folder that is there may lack some of them. Without a network it serves as it is.
if [[ -d $folder ]]; then
  target=$folder
  (fetch_settings) && touch "$asked"
  rm -rf "$partial"
  exec printf '%s\n' "$folder"
fi

target=$partial
if ! fetch config.json; then
  fetch adapter_config.json || fail "there is no model $name, or it has no config.json"
  fetch adapter_model.safetensors || fail "$name has no adapter in the safetensors format"
else
  fetch_settings
fi
if [[ -f $partial/config.json ]] && ! fetch model.safetensors; then
  fetch model.safetensors.index.json || fail "$name has no weights in the safetensors format"
  grep -oE ": *\"$part\\.safetensors\"" "$partial/model.safetensors.index.json" | cut -d '"' -f 2 | sort -u |
    while read -r shard; do fetch "$shard" || fail "$name lacks its shard $shard"; done
fi
rm -f "$partial"/.[!.]*
mv "$partial" "$folder"
touch "$asked"
printf '%s\n' "$folder"
