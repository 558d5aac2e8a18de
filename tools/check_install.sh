#!/usr/bin/env bash
# check_install.sh PREFIX: uses an installed frcnn as a user would, in a temporary folder, with nothing but
# PREFIX and the system.
set -euo pipefail

prefix=$(realpath "${1:?usage: check_install.sh PREFIX}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH
frcnn=$prefix/bin/frcnn

fail() {
  echo "check_install.sh: $1" >&2
  exit 1
}

for binary in "$frcnn" "$prefix/lib/libfrcnn.so" "$prefix/lib/libfrcnn_ops.so"; do
  ldd "$binary" >libraries
  grep -qF "libtorch_cpu.so => $prefix/" libraries || fail "$binary does not use the installed LibTorch"
  if grep '=>' libraries | grep -vF "=> $prefix/" | grep -vE '=> (/usr)?/lib(64)?/'; then
    fail "$binary needs the libraries above, which are neither installed with it nor the system's"
  fi
done

"$frcnn" synth data --images 16
"$frcnn" train "$prefix/share/frcnn/configs/tiny.yaml" train.steps=10 --data data --out run
"$frcnn" eval run/last.safetensors --data data
image=$(find data -name '*.jpg' -print -quit)
"$frcnn" predict run/last.safetensors "$image"
"$frcnn" export run/last.safetensors --format onnx --out model.onnx
"$frcnn" export run/last.safetensors --format safetensors --out model.safetensors

cmake -S "$prefix/share/frcnn/examples/cpp" -B example -DCMAKE_PREFIX_PATH="$prefix"
cmake --build example
example/detect model.safetensors "$image"
echo "The install in $prefix works."
