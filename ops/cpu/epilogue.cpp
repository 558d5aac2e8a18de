#include <algorithm>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int kElementsPerTask = 1 << 16;

template <typename T>
void finish_row(const EpilogueJob job, int row, const T* zeros) {
  const T* bias = job.bias != nullptr ? static_cast<const T*>(job.bias) : zeros;
  for (int x = 0; x < job.width; ++x) {
    T* values = static_cast<T*>(job.values) + job.offset(row, x);
    const T* residual = job.residual != nullptr
                            ? static_cast<const T*>(job.residual) + job.offset(row, x, job.residual_shift)
                            : zeros;
    for (int i = 0; i < job.channels; ++i) {
      values[i] = narrow<T>(job.activate(widen(values[i]) + widen(bias[i]) + widen(residual[i])));
    }
  }
}

// In runs that stay in the first cache, so that each array is read from memory once.
template <typename T>
void sum_range(const GradientSumJob& job, int64_t begin, int64_t end) {
  constexpr int64_t kRun = 256;
  for (; begin < end; begin += kRun) {
    const int64_t size = std::min(kRun, end - begin);
    SumOf<T> sums[kRun] = {};
    for (int index = 0; index < job.part_count; ++index) {
      const T* part = static_cast<const T*>(job.parts[index]) + begin;
      for (int64_t i = 0; i < size; ++i) sums[i] += widen(part[i]);
    }
    if (job.relu_output != nullptr) {
      const T* output = static_cast<const T*>(job.relu_output) + begin;
      for (int64_t i = 0; i < size; ++i) sums[i] = widen(output[i]) <= 0 ? 0 : sums[i];
    }
    T* out = static_cast<T*>(job.sum) + begin;
    for (int64_t i = 0; i < size; ++i) out[i] = narrow<T>(sums[i]);
  }
}

}  // namespace

void epilogue(const EpilogueJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    const std::vector<T> zeros(job.channels);
    run_ranges(job.rows, 1 + kElementsPerTask / std::max(1, job.width * job.channels),
               [&](int begin, int end) {
                 vectorized([&] {
                   for (int row = begin; row < end; ++row) finish_row(job, row, zeros.data());
                 });
               });
  });
}

void sum_gradients(const GradientSumJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    run_ranges(job.size, kElementsPerTask,
               [&](int64_t begin, int64_t end) { vectorized([&] { sum_range<T>(job, begin, end); }); });
  });
}

}  // namespace frcnn::cpu
