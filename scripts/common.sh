# shellcheck shell=bash
# What the scripts share. Everything here reports on stderr, and leaves stdout to the program.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# install_packages GROUP...: installs what packages.txt lists for the groups, and is missing.
install_packages() {
  local group names package wanted=() missing=() as_root=()
  while read -r group names; do
    [[ " $* " == *" $group "* ]] && read -ra names <<<"$names" && wanted+=("${names[@]}")
  done < <(grep -vE '^(#|$)' "$root/scripts/packages.txt")

  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install your system's equivalents of:" >&2
    echo "  ${wanted[*]}" >&2
    return
  fi
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing with apt-get: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"; } >&2; then
    echo "That failed. Install those packages as root, then run this again." >&2
    return 1
  fi
}

# install_python NAME REQUIREMENT...: into the environment build/NAME.
install_python() {
  [[ -x $root/build/$1/bin/pip ]] || python3 -m venv "$root/build/$1"
  "$root/build/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2
}

# configure PRESET [CMAKE OPTION]...: shows CMake's output only if it fails.
configure() {
  local log
  log=$(cd "$root" && cmake --preset "$@" 2>&1) || { echo "$log" >&2; return 1; }
}

# build PRESET [TARGET]...
build() {
  ninja -C "$root/build/$1" -j "$(nproc)" "${@:2}" >&2
}

# The libraries that spool is held against, and the models on which.
peers=$(realpath -m "${SPOOL_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/spool-bench}")
# shellcheck disable=SC2034
usual_models=(distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M-Instruct
  sentence-transformers/all-MiniLM-L6-v2 timm/resnet18.a1_in1k cross-encoder/ms-marco-MiniLM-L6-v2
  distilbert/distilbert-base-uncased-finetuned-sst-2-english)

# install_peer NAME PACKAGE...
install_peer() {
  local prefix=$peers/$1
  [[ -f $prefix/installed && $(<"$prefix/installed") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "The peers are installed with micromamba, which is not on the PATH. It is a single program:" >&2
    echo "see \"Micromamba Installation\" in the mamba manual, or run \`conda install -c conda-forge micromamba\`." >&2
    echo "scripts/bench.sh --near needs no peers." >&2
    exit 1
  fi
  echo "Installing $1 from conda-forge into $prefix" >&2
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2
  echo "$*" >"$prefix/installed"
}

install_models_peer() {
  install_peer models pytorch-cpu transformers timm onnxruntime onnx pillow peft sentence-transformers
}
