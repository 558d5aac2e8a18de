#pragma once

#include "ops/cuda/launch.cuh"

// What the threads of a block do together. All of them must make each call, and a block is whole warps.

namespace frcnn::gpu {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffU;

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_index() { return thread_index() % kWarp; }
__device__ __forceinline__ int warp_index() { return thread_index() / kWarp; }
__device__ __forceinline__ int warp_count() { return static_cast<int>(blockDim.x) / kWarp; }

// Within each group of so many neighbouring `lanes`, a power of two.
template <typename T, typename Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine, int lanes = kWarp) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Gives every thread the result, in a fixed order of combination. Zero must be neutral to `combine`.
template <typename T, typename Combine>
__device__ __forceinline__ T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[kWarp];
  value = warp_reduce(value, combine);
  if (lane_index() == 0) of_warp[warp_index()] = value;
  __syncthreads();
  value = lane_index() < warp_count() ? of_warp[lane_index()] : T{0};
  __syncthreads();
  return warp_reduce(value, combine);
}

__device__ __forceinline__ float warp_sum(float value, int lanes = kWarp) {
  return warp_reduce(value, [](float a, float b) { return a + b; }, lanes);
}

__device__ __forceinline__ double block_sum(double value) {
  return block_reduce(value, [](double a, double b) { return a + b; });
}

struct PrefixSum {
  int before;  // of the threads with a lower index
  int total;
};

__device__ __forceinline__ int warp_inclusive_scan(int value) {
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

__device__ __forceinline__ PrefixSum block_prefix_sum(int value) {
  __shared__ int of_warp[kWarp];
  const int within_warp = warp_inclusive_scan(value);
  if (lane_index() == kWarp - 1) of_warp[warp_index()] = within_warp;
  __syncthreads();
  const int warp_total = lane_index() < warp_count() ? of_warp[lane_index()] : 0;
  __syncthreads();
  const int running = warp_inclusive_scan(warp_total);
  const int before_warp = __shfl_sync(kAllLanes, running - warp_total, warp_index());
  return {before_warp + within_warp - value, __shfl_sync(kAllLanes, running, kWarp - 1)};
}

}  // namespace frcnn::gpu
