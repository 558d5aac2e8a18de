#!/usr/bin/env bash
# Sets up and builds: the given targets, or everything.
#
#   tools/build.sh [TARGET...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/setup.sh
[[ ! -d .conda ]] || PATH=$PWD/.conda/bin:$PATH

cmake --build build --parallel "$(tools/build_jobs.sh)" --target "${@:-all}" >&2
