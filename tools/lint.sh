#!/usr/bin/env bash
# Checks formatting, lints and types. With --fix it first reformats.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/build.sh # clang-tidy's cache goes by the headers that the build found each file to include.
.venv/bin/pip install --quiet -r tools/requirements-lint.txt
PATH=$PWD/.venv/bin:$PATH

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

if [[ ${1:-} == --fix ]]; then
  files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format -i
  ruff format .
fi
status=0
files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run -Werror || status=1
ruff format --check . || status=1
ruff check . || status=1
files '*.py' ':!tests/' | xargs -0 mypy || status=1
files '*.sh' .ci/run | xargs -0 shellcheck -x || status=1
python tools/tidy.py || status=1
exit "$status"
