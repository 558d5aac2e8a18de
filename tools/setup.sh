#!/usr/bin/env bash
# Installs what the build needs, makes .venv/ and configures build/. It is quick when repeated.
#
#   tools/setup.sh [CMAKE_OPTION...]
#
# PYTHON chooses the interpreter. CUDAARCHS (such as "80;90") chooses the GPU architectures; the default is this
# machine's GPUs, or without one all that are supported.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly packages=(
  build-essential ca-certificates ccache cmake git iproute2 ninja-build pkg-config python3 python3-venv
  libcli11-dev libcurl4-openssl-dev libfmt-dev libgmock-dev libgtest-dev libjpeg-dev libonnx-dev libopencv-core-dev
  libopencv-imgcodecs-dev libopencv-imgproc-dev libopenmpi-dev libprotobuf-dev libpugixml-dev libsimdjson-dev
  libssl-dev libyaml-cpp-dev libzip-dev nlohmann-json3-dev openmpi-bin protobuf-compiler zlib1g-dev
)

say() { echo "setup: $*" >&2; }

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu, so install the equivalents of these by hand: ${packages[*]}"
    return
  fi
  local package missing=() sudo=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "have an administrator run: apt-get install ${missing[*]}"
      exit 1
    fi
    sudo=(sudo)
  fi
  say "installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_wheels() {
  if [[ ! -x .venv/bin/pip ]]; then
    local python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
      say "torch 2.11 needs Python 3.10 or later; set PYTHON to one"
      exit 1
    fi
    "$python" -m venv .venv
  fi
  cmp -s tools/requirements.txt .venv/requirements.txt && return
  say "installing into .venv/ (about 5 GB): $(grep '^[a-z]' tools/requirements.txt | paste -sd ' ')"
  .venv/bin/pip install --quiet -r tools/requirements.txt
  cp tools/requirements.txt .venv/requirements.txt
}

configure() {
  local options=("$@") architectures=${CUDAARCHS:-}
  if [[ ! -f build/build.ninja ]]; then
    options+=(-G Ninja)
    if [[ -z $architectures ]] && nvidia-smi >/dev/null 2>&1; then
      architectures=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u | paste -sd ';')
    fi
  fi
  [[ -z $architectures ]] || options+=("-DCMAKE_CUDA_ARCHITECTURES=$architectures")
  ((${#options[@]})) || return 0
  say "configuring build/"
  cmake -S . -B build "${options[@]}" >&2
}

install_packages
install_wheels
configure "$@"
