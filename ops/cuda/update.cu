// A step is three launches: the gradient's squares in a fixed number of parts, the step's scalars, and one
// pass over all buffers. A thread takes a run of four elements.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRun = 4;
constexpr int kMaxParts = 2048;

FRCNN_HOST_DEVICE int64_t run_count(const UpdateJob& job) { return job.blocks * (kParameterBlock / kRun); }

__device__ __forceinline__ int64_t own_run() { return int64_t{blockIdx.x} * kThreads + thread_index(); }

struct Run {
  int64_t begin;
  int size;  // The elements from here on lie in the gap behind their parameter.
  bool decays;
  float rate_factor;
  Floats<kRun> scales;

  __device__ Run(const UpdateJob& job, int64_t index) : begin(index * kRun) {
    const ParameterSegment segment = job.segments[job.segment_of_block[begin / kParameterBlock]];
    const int64_t offset = begin - segment.begin;
    size = static_cast<int>(smaller<int64_t>(segment.size - offset, kRun));
    decays = segment.decays != 0;
    rate_factor = static_cast<float>(segment.rate_factor);
    // A 64-bit division costs several times as much, and no parameter has 2^32 elements.
    const auto row_size = static_cast<uint32_t>(segment.row_size);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      scales.at[i] = 1;
      if (segment.first_scale < 0 || i >= size) continue;
      const uint32_t row = static_cast<uint32_t>(offset + i) / row_size;
      scales.at[i] = static_cast<const float*>(job.scales)[segment.first_scale + row];
    }
  }

  __device__ Floats<kRun> read(const void* buffer) const {
    return load<kRun>(static_cast<const float*>(buffer) + begin);
  }

  template <typename T = float>
  __device__ void write(void* buffer, const Floats<kRun>& values) const {
    store(static_cast<T*>(buffer) + begin, values);
  }

  __device__ Floats<kRun> scaled(Floats<kRun> values) const {
#pragma unroll
    for (int i = 0; i < kRun; ++i) values.at[i] = i < size ? values.at[i] * scales.at[i] : 0.0F;
    return values;
  }
};

__global__ void squares_kernel(const UpdateJob job, double* parts) {
  double sum = 0;
  for (int64_t index = own_run(); index < run_count(job); index += int64_t{gridDim.x} * kThreads) {
    const Run run(job, index);
    const Floats<kRun> gradients = run.scaled(run.read(job.gradients));
#pragma unroll
    for (const double gradient : gradients.at) sum = ::fma(gradient, gradient, sum);
  }
  sum = block_sum(sum);
  if (thread_index() == 0) parts[blockIdx.x] = sum;
}

__global__ void begin_kernel(const UpdateJob job, const double* parts, int part_count,
                             StepFactors<float>* step) {
  double sum = 0;
  for (int i = thread_index(); i < part_count; i += kThreads) sum += parts[i];
  sum = block_sum(sum);
  if (thread_index() == 0) *step = begin_step<float>(sum, job.rule, job.scalars);
}

template <typename T>
__global__ void step_kernel(const UpdateJob job, const StepFactors<float>* factors) {
  if (!factors->applies || own_run() >= run_count(job)) return;
  const Run run(job, own_run());
  const StepFactors<float> step = factors->at_rate(run.rate_factor, job.rule.kind);
  const bool adam = job.rule.kind != OptimizerKind::kSgd;
  const Floats<kRun> gradients = run.scaled(run.read(job.gradients));
  Floats<kRun> weights = run.read(job.weights);
  Floats<kRun> first = run.read(job.first_moment);
  Floats<kRun> second = adam ? run.read(job.second_moment) : Floats<kRun>{};
  Floats<kRun> average = job.average != nullptr ? run.read(job.average) : Floats<kRun>{};
  const float decay = run.decays ? step.decay : 0.0F;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (i >= run.size) continue;
    weights.at[i] = adam ? step.adamw(weights.at[i], gradients.at[i], decay, first.at[i], second.at[i])
                         : step.sgd(weights.at[i], gradients.at[i], decay, first.at[i]);
    average.at[i] = step.averaged(average.at[i], weights.at[i]);
  }
  run.write(job.weights, weights);
  run.write(job.first_moment, first);
  if (adam) run.write(job.second_moment, second);
  if (job.average != nullptr) run.write(job.average, average);
  run.write<T>(job.compute, run.scaled(weights));
}

template <typename T>
__global__ void fold_kernel(const UpdateJob job) {
  if (own_run() >= run_count(job)) return;
  const Run run(job, own_run());
  run.write<T>(job.compute, run.scaled(run.read(job.weights)));
}

// Gradients are stored by one launch for many tensors: a block takes a chunk of one of them.
constexpr int kChunk = 8 * kThreads * kRun;

struct Chunks {
  int first[GradientStoreJob::kMaxParts + 1];  // of each part, and the number of all
};

template <int kSize, typename T>
__device__ __forceinline__ void store_runs(const T* source, float* target, int size, bool adds) {
#pragma unroll 4
  for (int i = thread_index() * kSize; i < size; i += kThreads * kSize) {
    Floats<kSize> values = load<kSize>(source + i);
    if (adds) values.add(load<kSize>(target + i), 1);
    store(target + i, values);
  }
}

template <typename T>
__device__ __forceinline__ void store_chunk(const GradientStoreJob::Part& part, int64_t begin, bool adds) {
  const T* source = static_cast<const T*>(part.source) + begin;
  float* target = static_cast<float*>(part.target) + begin;
  const auto size = static_cast<int>(smaller<int64_t>(part.size - begin, kChunk));
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target);
  if (size % kRun == 0 && addresses % sizeof(uint4) == 0) return store_runs<kRun>(source, target, size, adds);
  store_runs<1>(source, target, size, adds);
}

__global__ void store_kernel(const __grid_constant__ GradientStoreJob job,
                             const __grid_constant__ Chunks chunks) {
  const auto chunk = static_cast<int>(blockIdx.x);
  int index = 0;
  for (int step = 64; step > 0; step /= 2) {
    static_assert(GradientStoreJob::kMaxParts <= 128);
    if (index + step < job.part_count && chunks.first[index + step] <= chunk) index += step;
  }
  const GradientStoreJob::Part& part = job.parts[index];
  const int64_t begin = int64_t{chunk - chunks.first[index]} * kChunk;
  if (part.type == ElementType::kBFloat16) return store_chunk<BFloat16>(part, begin, job.adds);
  if (part.type == ElementType::kFloat16) return store_chunk<Float16>(part, begin, job.adds);
  store_chunk<float>(part, begin, job.adds);
}

}  // namespace

void store_gradients(const GradientStoreJob& job, Queue& queue) {
  Chunks chunks{};
  for (int i = 0; i < job.part_count; ++i)
    chunks.first[i + 1] = chunks.first[i] + divide_up(job.parts[i].size, kChunk);
  launch(store_kernel, {chunks.first[job.part_count]}, kThreads, queue, job, chunks);
}

void fold(const UpdateJob& job, Queue& queue) {
  with_gpu_type(job.compute_type, [&](auto element) {
    launch(fold_kernel<decltype(element)>, {divide_up(run_count(job), kThreads)}, kThreads, queue, job);
  });
}

void update(const UpdateJob& job, Queue& queue) {
  const int blocks = divide_up(run_count(job), kThreads);
  const int part_count = smaller(blocks, kMaxParts);
  auto* parts = queue.scratch<double>(part_count);
  auto* step = queue.scratch<StepFactors<float>>(1);
  launch(squares_kernel, {part_count}, kThreads, queue, job, parts);
  launch(begin_kernel, {1}, kThreads, queue, job, parts, part_count, step);
  with_gpu_type(job.compute_type, [&](auto element) {
    launch(step_kernel<decltype(element)>, {blocks}, kThreads, queue, job, step);
  });
}

}  // namespace frcnn::gpu
