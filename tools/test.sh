#!/usr/bin/env bash
# Sets up, builds and runs every test. Tests that need a GPU, or the real datasets in FRCNN_TEST_DATA, skip
# visibly without them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/build.sh
tools/wheel.sh --from-build
.venv/bin/pip install --quiet --no-deps --force-reinstall dist/frcnn-*.whl
# An example's tracker. Its opencv-python would overwrite the headless one.
.venv/bin/pip install --quiet --no-deps trackers
[[ ! -d .conda ]] || PATH=$PWD/.conda/bin:$PATH
status=0
# A test program or file for each core. The tests of threads ask for more, which must sleep rather than spin.
jobs=$(($(nproc) < 8 ? $(nproc) : 8))
export OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive
# Faulting fresh memory in 4 KiB at a time would take a fifth of the time.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
ctest --test-dir build --parallel "$jobs" --verbose --no-tests=error || status=1
.venv/bin/pytest --quiet --numprocesses "$jobs" --dist loadfile --no-loadscope-reorder || status=1
exit "$status"
