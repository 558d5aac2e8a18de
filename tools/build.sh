#!/usr/bin/env bash
# Sets up and builds: the given targets, or everything.
#
#   tools/build.sh [TARGET...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools/setup.sh
[[ ! -d .conda ]] || PATH=$PWD/.conda/bin:$PATH

# A container sees the host's cores and memory, and has its own limits in the files of either version of cgroups.
limit() { cat "${@/#//sys/fs/cgroup/}" 2>/dev/null | paste -sd ' ' || true; }
# A file that sees LibTorch takes up to 1.5 GB to compile.
jobs=$(awk -v jobs="$(nproc)" -v cpu="$(limit cpu.max cpu/cpu.cfs_{quota,period}_us)" \
  -v memory="$(limit memory.max memory/memory.limit_in_bytes)" '
  function at_most(count) { if (count < jobs) jobs = count < 1 ? 1 : int(count) }
  /MemAvailable/ { at_most($2 / 1500000) }
  END {
    if (split(cpu, share) == 2 && share[1] + 0 > 0) at_most(share[1] / share[2])
    if (memory + 0 > 0) at_most(memory / 1.5e9)
    print jobs
  }' /proc/meminfo)
cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" --target "${@:-all}" >&2
