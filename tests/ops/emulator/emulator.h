#pragma once

#include <array>
#include <cstdint>
#include <functional>

// Runs CUDA blocks on the CPU, one after another. A block's threads are fibers of the calling thread.

namespace frcnn {
struct Kernels;
}

namespace frcnn::emulator {

constexpr int kWarpSize = 32;

// Calls `body` for each thread. A warp runs as far ahead of the others as barriers let it, and warps and
// lanes take their turns in a new order each time, so that a missing barrier changes the result. Throws if
// threads wait in different places, or for one that has returned.
void run_block(int threads, const std::function<void()>& body);

// The rest is for `body`. `line` tells one place in the source from another.
unsigned thread_index();

// Waits for the whole block. Returns whether every thread's `vote` was true.
bool meet_block(bool vote, int line);

// Waits for the whole warp. Returns each lane's `value`.
const std::array<uint64_t, kWarpSize>& meet_warp(uint64_t value, int line);

// The kernels of ops/cuda, compiled for this emulator.
const Kernels& kernels();

}  // namespace frcnn::emulator
