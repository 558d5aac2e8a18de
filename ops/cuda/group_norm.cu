// In the two passes over the map, a block takes a run of one image's cells. A warp has a cell at a time, and
// a lane a pack of its channels.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
constexpr int kRunCells = 256;

struct Run {
  int image;
  int first_cell;  // of this warp
  int end_cell;
  int channel;  // this thread's first

  __device__ Run(const GroupNormJob& job, int pack) {
    const int runs = divide_up(job.cells, kRunCells);
    const int start = static_cast<int>(blockIdx.x) % runs * kRunCells;
    image = static_cast<int>(blockIdx.x) / runs;
    channel = (static_cast<int>(blockIdx.y) * kWarp + lane_index()) * pack;
    first_cell = start + warp_index();
    end_cell = channel < job.channels ? smaller(start + kRunCells, job.cells) : 0;
  }

  __device__ int64_t offset(const GroupNormJob& job, int cell) const {
    return (int64_t{image} * job.cells + cell) * job.channels + channel;
  }
};

// `of_run` is [images * runs, 2, channels].
template <typename T, int kPack>
__global__ void __launch_bounds__(kThreads, 2)
    moments_kernel(const __grid_constant__ GroupNormJob job, float* of_run) {
  __shared__ float of_warp[kWarps][2][kPack][kWarp];
  const Run run(job, kPack);
  Floats<kPack> sums[2] = {};
#pragma unroll 2
  for (int cell = run.first_cell; cell < run.end_cell; cell += kWarps) {
    const Floats<kPack> input = load<kPack>(static_cast<const T*>(job.input) + run.offset(job, cell));
    const Floats<kPack> factor =
        job.gradient != nullptr ? load<kPack>(static_cast<const T*>(job.gradient) + run.offset(job, cell))
                                : input;
    sums[0].add(factor, 1);
#pragma unroll
    for (int i = 0; i < kPack; ++i) sums[1].at[i] = ::fmaf(factor.at[i], input.at[i], sums[1].at[i]);
  }
#pragma unroll
  for (int i = 0; i < 2 * kPack; ++i)
    of_warp[warp_index()][i / kPack][i % kPack][lane_index()] = sums[i / kPack].at[i % kPack];
  __syncthreads();
  for (int i = warp_index(); i < 2 * kPack && run.channel < job.channels; i += kWarps) {
    float total = 0;
    for (const auto& part : of_warp) total += part[i / kPack][i % kPack][lane_index()];
    of_run[(int64_t{blockIdx.x} * 2 + i / kPack) * job.channels + run.channel + i % kPack] = total;
  }
}

// A lane for each channel. The warps share out the runs.
__global__ void add_runs_kernel(const __grid_constant__ GroupNormJob job, const float* of_run,
                                Moments* moments) {
  __shared__ double of_warp[kWarps][2][kWarp];
  const int runs = divide_up(job.cells, kRunCells);
  const int channel = static_cast<int>(blockIdx.y) * kWarp + lane_index();
  Moments sums;
#pragma unroll 4
  for (int run = warp_index(); run < runs && channel < job.channels; run += kWarps) {
    const float* own = of_run + (int64_t{blockIdx.x} * runs + run) * 2 * job.channels + channel;
    sums.first += own[0];
    sums.second += own[job.channels];
  }
  of_warp[warp_index()][0][lane_index()] = sums.first;
  of_warp[warp_index()][1][lane_index()] = sums.second;
  __syncthreads();
  if (warp_index() > 0 || channel >= job.channels) return;
  for (int warp = 1; warp < kWarps; ++warp) {
    sums.first += of_warp[warp][0][lane_index()];
    sums.second += of_warp[warp][1][lane_index()];
  }
  moments[int64_t{blockIdx.x} * job.channels + channel] = sums;
}

__global__ void factors_kernel(const __grid_constant__ GroupNormJob job, const Moments* moments,
                               NormFactors<float>* factors) {
  const int channel = static_cast<int>(blockIdx.y) * kThreads + thread_index();
  if (channel >= job.channels) return;
  const int64_t first = int64_t{blockIdx.x} * job.channels;
  factors[first + channel] =
      job.factors<float>(blockIdx.x, channel, [&](int other) { return moments[first + other]; });
}

template <typename T, int kPack>
__global__ void __launch_bounds__(kThreads, 2)
    apply_kernel(const __grid_constant__ GroupNormJob job, const NormFactors<float>* factors) {
  const Run run(job, kPack);
  if (run.first_cell >= run.end_cell) return;
  NormFactors<float> own[kPack];
#pragma unroll
  for (int i = 0; i < kPack; ++i) own[i] = factors[int64_t{run.image} * job.channels + run.channel + i];
#pragma unroll 2
  for (int cell = run.first_cell; cell < run.end_cell; cell += kWarps) {
    const int64_t offset = run.offset(job, cell);
    Floats<kPack> values = load<kPack>(static_cast<const T*>(job.input) + offset);
    const Floats<kPack> gradient = load_or_zeros<kPack, T>(job.gradient, offset);
#pragma unroll
    for (int i = 0; i < kPack; ++i)
      values.at[i] =
          ::fmaf(own[i].of_input, values.at[i], ::fmaf(own[i].of_gradient, gradient.at[i], own[i].constant));
    store(static_cast<T*>(job.output) + offset, values);
  }
}

}  // namespace

void group_norm(const GroupNormJob& job, Queue& queue) {
  const int runs = job.images * divide_up(job.cells, kRunCells);
  auto* of_run = queue.scratch<float>(int64_t{runs} * 2 * job.channels);
  auto* moments = queue.scratch<Moments>(int64_t{job.images} * job.channels);
  auto* factors = queue.scratch<NormFactors<float>>(int64_t{job.images} * job.channels);
  with_packs(job.type, job.channels, {job.input, job.gradient, job.output}, [&](auto element, auto pack) {
    constexpr int kPack = decltype(pack)::value;
    const Grid over_map{runs, divide_up(job.channels, kWarp * kPack)};
    launch(moments_kernel<decltype(element), kPack>, over_map, kThreads, queue, job, of_run);
    launch(add_runs_kernel, {job.images, divide_up(job.channels, kWarp)}, kThreads, queue, job, of_run,
           moments);
    launch(factors_kernel, {job.images, divide_up(job.channels, kThreads)}, kThreads, queue, job, moments,
           factors);
    launch(apply_kernel<decltype(element), kPack>, over_map, kThreads, queue, job, factors);
  });
}

}  // namespace frcnn::gpu
