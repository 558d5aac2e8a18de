#!/usr/bin/env bash
# Prints how many files this machine can compile at once, or else CMAKE_BUILD_PARALLEL_LEVEL if that is set.
set -euo pipefail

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
echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}"
