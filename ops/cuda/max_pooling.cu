// The threads of a block share out the channels: of a bin in the forward pass, and of a map's rows in the
// backward pass.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kMostRowBlocks = 512;  // Each needs a row of scratch memory.

template <typename T>
__global__ void maxima_kernel(const __grid_constant__ MaxPoolJob job) {
  pool_maxima<T>(job, static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y), {thread_index(), kThreads});
}

template <typename T>
__global__ void unpool_kernel(const __grid_constant__ MaxPoolJob job, int map, float* scratch) {
  const MapView& view = job.pool.maps[map];
  float* sums = scratch + int64_t{blockIdx.x} * view.width * job.pool.channels;
  for (auto row = static_cast<int>(blockIdx.x); row < job.pool.images * view.height; row += kMostRowBlocks) {
    unpool_row<T>(job, map, row, {thread_index(), kThreads}, sums);
  }
}

}  // namespace

void max_pool_forward(const MaxPoolJob& job, Queue& queue) {
  with_gpu_type(job.pool.type, [&](auto element) {
    launch(maxima_kernel<decltype(element)>, {job.pool.roi_count, job.pool.bins_y * job.pool.bins_x},
           kThreads, queue, job);
  });
}

void max_pool_backward(const MaxPoolJob& job, Queue& queue) {
  for (int map = 0; map < job.pool.pooled_maps; ++map) {
    const MapView& view = job.pool.maps[map];
    const int blocks = smaller(job.pool.images * view.height, int{kMostRowBlocks});
    auto* scratch = queue.scratch<float>(int64_t{blocks} * view.width * job.pool.channels);
    with_gpu_type(job.pool.type, [&](auto element) {
      launch(unpool_kernel<decltype(element)>, {blocks}, kThreads, queue, job, map, scratch);
    });
  }
}

}  // namespace frcnn::gpu
