#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int64_t kBlocksPerTask = 64;

// One block of the flat buffers, up to the end of its parameter.
template <typename Real>
struct Block {
  // Unaligned, these would make GCC start each loop with scalar steps, and then read the buffers unaligned.
  alignas(64) Real scales[kParameterBlock];
  int64_t begin;
  int size;
  bool decays;
  Real rate_factor;

  Block(const UpdateJob& job, int64_t index) : begin(index * kParameterBlock) {
    const ParameterSegment& segment = job.segments[job.segment_of_block[index]];
    const int64_t offset = begin - segment.begin;
    size = static_cast<int>(std::clamp<int64_t>(segment.size - offset, 0, kParameterBlock));
    decays = segment.decays != 0;
    rate_factor = static_cast<Real>(segment.rate_factor);
    if (segment.first_scale < 0) {
      std::fill_n(scales, kParameterBlock, Real{1});
      return;
    }
    for (int64_t done = 0, row = offset / segment.row_size; done < size; ++row) {
      const int64_t end = std::min<int64_t>((row + 1) * segment.row_size - offset, size);
      std::fill(scales + done, scales + end, static_cast<const Real*>(job.scales)[segment.first_scale + row]);
      done = end;
    }
  }

  Real* in(void* buffer) const { return static_cast<Real*>(buffer) + begin; }
  const Real* in(const void* buffer) const { return static_cast<const Real*>(buffer) + begin; }
};

// Calls `body(task, block)` for every block; the blocks of one task come in order.
template <typename Real, typename Body>
void for_blocks(const UpdateJob& job, const Body& body) {
  run_ranges(job.blocks, kBlocksPerTask, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      for (int64_t index = begin; index < end; ++index) body(begin / kBlocksPerTask, Block<Real>(job, index));
    });
  });
}

template <typename Real>
void fold_block(const UpdateJob& job, const Block<Real>& block) {
  if (job.compute == job.weights) return;
  const Real* weights = block.in(job.weights);
  with_type(job.compute_type, [&]<typename T>(T) {
    T* compute = static_cast<T*>(job.compute) + block.begin;
    const int size = block.size;
#pragma omp simd
    for (int i = 0; i < size; ++i)
      compute[i] = narrow<T>(static_cast<SumOf<T>>(weights[i] * block.scales[i]));
  });
}

template <typename Real>
double sum_squares(const UpdateJob& job) {
  std::vector<double> sums(job.blocks / kBlocksPerTask + 1);
  for_blocks<Real>(job, [&](int64_t task, const Block<Real>& block) {
    const Real* gradients = block.in(job.gradients);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < block.size; ++i) {
      const double gradient = gradients[i] * block.scales[i];
      sum += gradient * gradient;
    }
    sums[task] += sum;
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <typename Real>
void step_block(const UpdateJob& job, const StepFactors<Real> step, const Block<Real>& block) {
  const Real* gradients = block.in(job.gradients);
  Real* weights = block.in(job.weights);
  Real* first = block.in(job.first_moment);
  const Real decay = block.decays ? step.decay : 0;
  if (job.rule.kind == OptimizerKind::kSgd) {
#pragma omp simd
    for (int i = 0; i < block.size; ++i) {
      weights[i] = step.sgd(weights[i], gradients[i] * block.scales[i], decay, first[i]);
    }
  } else {
    Real* second = block.in(job.second_moment);
#pragma omp simd
    for (int i = 0; i < block.size; ++i) {
      weights[i] = step.adamw(weights[i], gradients[i] * block.scales[i], decay, first[i], second[i]);
    }
  }
  if (job.average == nullptr) return;
  Real* average = block.in(job.average);
#pragma omp simd
  for (int i = 0; i < block.size; ++i) average[i] = step.averaged(average[i], weights[i]);
}

template <typename Real>
void fold_as(const UpdateJob& job) {
  for_blocks<Real>(job, [&](int64_t, const Block<Real>& block) { fold_block(job, block); });
}

template <typename Real>
void update_as(const UpdateJob& job) {
  const StepFactors<Real> step = begin_step<Real>(sum_squares<Real>(job), job.rule, job.scalars);
  if (!step.applies) return;
  for_blocks<Real>(job, [&](int64_t, const Block<Real>& block) {
    step_block(job, step.at_rate(block.rate_factor, job.rule.kind), block);
    fold_block(job, block);
  });
}

}  // namespace

void fold(const UpdateJob& job, Queue& /*queue*/) {
  job.master_is_double ? fold_as<double>(job) : fold_as<float>(job);
}

void store_gradients(const GradientStoreJob& job, Queue& /*queue*/) {
  run_tasks(job.part_count, [&](int index) {
    const GradientStoreJob::Part part = job.parts[index];
    with_type(part.type, [&]<typename T>(T) {
      const auto* source = static_cast<const T*>(part.source);
      auto* target = static_cast<SumOf<T>*>(part.target);
      vectorized([&, adds = job.adds] {
        for (int64_t i = 0; i < part.size; ++i)
          target[i] = adds ? target[i] + widen(source[i]) : widen(source[i]);
      });
    });
  });
}

void update(const UpdateJob& job, Queue& /*queue*/) {
  job.master_is_double ? update_as<double>(job) : update_as<float>(job);
}

}  // namespace frcnn::cpu
