#!/usr/bin/env bash
# Builds one example and runs it: scripts/train.sh [EXAMPLE] [--ranks N] [ITS OPTIONS]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

example=fashion_mlp
if (($#)) && [[ $1 != -* ]]; then
  example=$1
  shift
fi
if [[ ! -f $root/examples/$example.cpp ]]; then
  echo "There is no example '$example'. There are:" >&2
  basename -s .cpp "$root"/examples/*.cpp | sed 's/^/  /' >&2
  exit 2
fi

case $example in
  generate) model=HuggingFaceTB/SmolLM2-135M-Instruct ;;
  finetune) model=distilbert/distilgpt2 ;;
  classify | embed) model=sentence-transformers/all-MiniLM-L6-v2 ;;
  transfer) model=timm/resnet18.a1_in1k ;;
  *) unset model ;;
esac

arguments=()
while (($#)); do
  case $1 in
    --ranks=*) ranks=${1#*=} ;;
    --model=*) model=${1#*=} ;;
    --model) model=${2-} && (($# > 1)) && shift ;;
    --reranker=*) reranker=${1#*=} ;;
    --reranker) reranker=${2-} && (($# > 1)) && shift ;;
    --rerank) reranker=${reranker-cross-encoder/ms-marco-MiniLM-L6-v2} ;;
    --ranks) ranks=${2-} && (($# > 1)) && shift ;;
    *) arguments+=("$1") ;;
  esac
  shift
done

# The example's data is not needed to show its help, or to read the user's own.
groups=(build "$example")
device=${SPOOL_DEVICE-}
previous=
for argument in "${arguments[@]}"; do
  case $argument in --data | --data=* | --help | -h) groups=(build) ;; --device=*) device=${argument#*=} ;; esac
  [[ $previous != --device ]] || device=$argument
  previous=$argument
done

# PoCL runs OpenCL on the processor, for a machine that has no other platform.
if [[ $device == opencl* || $device == gpu ]]; then
  groups+=(opencl)
  [[ $device == gpu || -v OCL_ICD_VENDORS ]] || compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || groups+=(pocl)
fi

launcher=()
if [[ -v ranks ]]; then
  if [[ ! $ranks =~ ^[1-9][0-9]*$ ]]; then
    echo "--ranks takes a whole number of at least 1, not '$ranks'" >&2
    exit 2
  fi
  on_ranks=$(sed -n 's/^set(examples_on_ranks \(.*\))$/\1/p' "$root/examples/CMakeLists.txt")
  if [[ " $on_ranks " != *" $example "* ]]; then
    echo "$example does not run on several ranks. These do: $on_ranks" >&2
    exit 2
  fi
  # A machine's own MPI comes before Debian's.
  { command -v mpicxx && command -v mpiexec; } >/dev/null || groups+=(mpi)
  launcher=("$root/scripts/mpirun.sh" "$ranks")
  example+=_mpi
fi
[[ ! -v model ]] || groups+=(models download)
needs_onnx=false
[[ $example != onnx_lab && " ${arguments[*]}" != *" --onnx"* ]] || needs_onnx=true
! $needs_onnx || groups+=(onnx)
install_packages "${groups[@]}"
if [[ -v model && " ${arguments[*]} " != *" --help "* && " ${arguments[*]} " != *" -h "* ]]; then
  folder=$("$root/scripts/download.sh" "$model")
  arguments=(--model "$folder" "${arguments[@]}")
  if [[ -v reranker ]]; then
    folder=$("$root/scripts/download.sh" "$reranker")
    arguments=(--rerank --reranker "$folder" "${arguments[@]}")
  fi
fi

[[ -f $root/build/release/build.ninja ]] || configure release -DBUILD_TESTING=OFF
[[ ! -v model ]] || configure release -DSPOOL_MODELS=ON
! $needs_onnx || configure release -DSPOOL_ONNX=ON
[[ ! -v ranks ]] || configure release -DSPOOL_MPI=ON
[[ ${device:-cpu} == cpu ]] || configure release  # to find a driver's headers that are new
# With nothing optional, a smaller library will do, unless the whole one is there.
[[ -v model || -v ranks || ${device:-cpu} != cpu || -f $root/build/release/libspool.a ]] || $needs_onnx || example+=_here
build release "$example"
exec "${launcher[@]}" "$root/build/release/examples/$example" "${arguments[@]}"
