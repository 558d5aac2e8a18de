// A thread for each pack of neighbouring elements.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;

template <typename T, int kSize>
__global__ void epilogue_kernel(const __grid_constant__ EpilogueJob job) {
  const auto row = static_cast<int>(blockIdx.x);
  const int element = (static_cast<int>(blockIdx.y) * kThreads + thread_index()) * kSize;
  const int x = element / job.channels;
  const int channel = element - x * job.channels;
  if (x >= job.width) return;
  T* values = static_cast<T*>(job.values) + job.offset(row, x) + channel;
  Floats<kSize> sum = load<kSize>(values);
  if (job.bias != nullptr) sum.add(load<kSize>(static_cast<const T*>(job.bias) + channel), 1);
  if (const auto* residual = static_cast<const T*>(job.residual))
    sum.add(load<kSize>(residual + job.offset(row, x, job.residual_shift) + channel), 1);
#pragma unroll
  for (int i = 0; i < kSize; ++i) sum.at[i] = job.activate(sum.at[i]);
  store(values, sum);
}

template <typename T, int kSize>
__global__ void gradient_sum_kernel(const __grid_constant__ GradientSumJob job) {
  const int64_t first = (int64_t{blockIdx.x} * kThreads + thread_index()) * kSize;
  if (first >= job.size) return;
  Floats<kSize> sum{};
#pragma unroll
  for (int part = 0; part < kMaxGradientParts; ++part) {
    if (part < job.part_count) sum.add(load<kSize>(static_cast<const T*>(job.parts[part]) + first), 1);
  }
  if (job.relu_output != nullptr) {
    const Floats<kSize> output = load<kSize>(static_cast<const T*>(job.relu_output) + first);
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum.at[i] = output.at[i] <= 0 ? 0 : sum.at[i];
  }
  store(static_cast<T*>(job.sum) + first, sum);
}

}  // namespace

void epilogue(const EpilogueJob& job, Queue& queue) {
  with_packs(job.type, job.channels, {job.values, job.bias, job.residual}, [&](auto element, auto size) {
    constexpr int kSize = decltype(size)::value;
    launch(epilogue_kernel<decltype(element), kSize>,
           {job.rows, divide_up(int64_t{job.width} * job.channels, kThreads * kSize)}, kThreads, queue, job);
  });
}

void sum_gradients(const GradientSumJob& job, Queue& queue) {
  with_packs(job.type, job.size, {job.parts[0], job.parts[1], job.parts[2], job.relu_output, job.sum},
             [&](auto element, auto size) {
               constexpr int kSize = decltype(size)::value;
               launch(gradient_sum_kernel<decltype(element), kSize>, {divide_up(job.size, kThreads * kSize)},
                      kThreads, queue, job);
             });
}

}  // namespace frcnn::gpu
