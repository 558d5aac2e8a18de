#!/usr/bin/env bash
# install_from_git.sh URL PREFIX [CMAKE_OPTION...]: clones, sets up, builds and installs frcnn, removes the
# clone with its build folder and .venv, and then checks the install.
set -euo pipefail

url=${1:?usage: install_from_git.sh URL PREFIX [CMAKE_OPTION...]}
prefix=$(realpath -m "${2:?usage: install_from_git.sh URL PREFIX [CMAKE_OPTION...]}")
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --depth 1 -- "$url" "$work/frcnn"
"$work/frcnn/tools/setup.sh" -DFRCNN_TESTS=OFF "$@"
cmake --build "$work/frcnn/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
cmake --install "$work/frcnn/build" --prefix "$prefix"

cp "$work/frcnn/tools/check_install.sh" "$work"
rm -rf "$work/frcnn"
"$work/check_install.sh" "$prefix"
