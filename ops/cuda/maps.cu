// A thread for each pack of neighbouring channels.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kSumWarps = 32;
constexpr int kMostSumParts = 256;
constexpr int kCellsPerPart = 512;

template <typename T, int kSize, bool kMaximum>
__global__ void downsample_kernel(const __grid_constant__ DownsampleJob job) {
  const auto row = static_cast<int>(blockIdx.x);
  const int element = (static_cast<int>(blockIdx.y) * kThreads + thread_index()) * kSize;
  const int x = element / job.channels;
  if (x >= job.to.width) return;
  const T* input = static_cast<const T*>(job.input) + (element - x * job.channels);
  constexpr int kFirst = kMaximum ? -1 : 0;
  Floats<kSize> result = load<kSize>(input + job.source(row, x, 0, 0));
#pragma unroll
  for (int down = kFirst; down <= 1; ++down) {
#pragma unroll
    for (int across = kFirst; across <= 1; ++across) {
      if (down == 0 && across == 0) continue;
      const Floats<kSize> cell = load<kSize>(input + job.source(row, x, down, across));
#pragma unroll
      for (int i = 0; i < kSize; ++i)
        result.at[i] =
            kMaximum ? DownsampleJob::maximum(result.at[i], cell.at[i]) : result.at[i] + cell.at[i];
    }
  }
  store(static_cast<T*>(job.output) + int64_t{row} * job.to.width * job.channels + element, result);
}

// Block x adds up every gridDim.x-th run of kSumWarps cells, and writes row x of `sums`.
template <typename From, typename To, int kSize>
__global__ void __launch_bounds__(kSumWarps* kWarp)
    channel_sum_kernel(const From* values, int64_t cells, int channels, To* sums) {
  __shared__ float of_warp[kSumWarps][kSize][kWarp];
  const int first_channel = static_cast<int>(blockIdx.y) * kWarp * kSize;
  const int channel = first_channel + lane_index() * kSize;
  Floats<kSize> sum{};
  if (channel < channels) {
#pragma unroll 4
    for (int64_t cell = blockIdx.x * kSumWarps + warp_index(); cell < cells; cell += gridDim.x * kSumWarps)
      sum.add(load<kSize>(values + cell * channels + channel), 1);
  }
#pragma unroll
  for (int i = 0; i < kSize; ++i) of_warp[warp_index()][i][lane_index()] = sum.at[i];
  __syncthreads();
  if (warp_index() >= kSize || channel >= channels) return;
  float total = 0;
  for (const auto& part : of_warp) total += part[warp_index()][lane_index()];
  sums[int64_t{blockIdx.x} * channels + channel + warp_index()] = narrow<To>(total);
}

template <typename T>
__global__ void space_to_depth_kernel(const __grid_constant__ SpaceToDepthJob job) {
  constexpr int kSize = kBlockChannels / 2;
  const auto row = static_cast<int>(blockIdx.x);
  const int pack = static_cast<int>(blockIdx.y) * kThreads + thread_index();
  if (pack >= 2 * job.blocks.width) return;
  Floats<kSize> values;
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    const int64_t source = job.source(row, pack / 2, pack % 2 * kSize + i);
    values.at[i] = source < 0 ? 0.0F : widen(static_cast<const T*>(job.input)[source]);
  }
  store(static_cast<T*>(job.output) + (int64_t{row} * 2 * job.blocks.width + pack) * kSize, values);
}

}  // namespace

void downsample(const DownsampleJob& job, Queue& queue) {
  with_packs(job.type, job.channels, {job.input, job.output}, [&](auto element, auto size) {
    using T = decltype(element);
    constexpr int kSize = decltype(size)::value;
    launch(job.takes_maximum ? downsample_kernel<T, kSize, true> : downsample_kernel<T, kSize, false>,
           {job.images * job.to.height, divide_up(int64_t{job.to.width} * job.channels, kThreads * kSize)},
           kThreads, queue, job);
  });
}

void sum_channels(const ChannelSumJob& job, Queue& queue) {
  const int parts = smaller(larger(divide_up(job.cells, kCellsPerPart), 1), kMostSumParts);
  auto* of_part = queue.scratch<float>(int64_t{parts} * job.channels);
  with_packs(job.type, job.channels, {job.values}, [&](auto element, auto size) {
    using T = decltype(element);
    constexpr int kSize = decltype(size)::value;
    launch(channel_sum_kernel<T, float, kSize>, {parts, divide_up(job.channels, kWarp * kSize)},
           kSumWarps * kWarp, queue, static_cast<const T*>(job.values), job.cells, job.channels, of_part);
    launch(channel_sum_kernel<float, T, 1>, {1, divide_up(job.channels, kWarp)}, kSumWarps * kWarp, queue,
           of_part, int64_t{parts}, job.channels, static_cast<T*>(job.sums));
  });
}

void space_to_depth(const SpaceToDepthJob& job, Queue& queue) {
  with_gpu_type(job.type, [&](auto element) {
    launch(space_to_depth_kernel<decltype(element)>,
           {job.images * job.blocks.height, divide_up(2 * job.blocks.width, kThreads)}, kThreads, queue, job);
  });
}

}  // namespace frcnn::gpu
