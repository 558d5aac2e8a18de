#include <algorithm>
#include <vector>

#include "ops/convolution/gelu.h"
#include "ops/cpu/layer_norm.h"
#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int kElementsPerTask = 1 << 15;
constexpr int kCellsAtOnce = 16;

// One task's cells.
template <typename T>
struct Cells {
  using Real = SumOf<T>;

  int64_t first;
  int count;
  const T* input;
  const T* gradient;  // null in the forward pass
  T* output;
  const Real* bias;  // zeros if there is none
  Real* sums;        // [kCellSums, channels], which start at zero
};

template <typename T, typename Work>
void over_cells(const CellJob& job, const Work& work) {
  using Real = SumOf<T>;
  const int channels = job.channels;
  std::vector<Real> bias(channels);
  if (const auto* given = static_cast<const T*>(job.bias))
    std::transform(given, given + channels, bias.begin(), [](T value) { return widen(value); });
  const int64_t size = std::max(kElementsPerTask / channels, kCellsAtOnce);
  std::vector<std::vector<Real>> parts(job.is_backward() ? divide_up(job.cells, size) : 0);
  run_ranges(job.cells, size, [&](int64_t begin, int64_t end) {
    Cells<T> cells{begin,
                   static_cast<int>(end - begin),
                   static_cast<const T*>(job.input) + begin * channels,
                   nullptr,
                   static_cast<T*>(job.output) + begin * channels,
                   bias.data(),
                   nullptr};
    if (job.is_backward()) {
      cells.gradient = static_cast<const T*>(job.gradient) + begin * channels;
      cells.sums = (parts[begin / size] = std::vector<Real>(kCellSums * channels)).data();
    }
    work(cells);
  });
  for (int sum = 0; sum < kCellSums && job.sums[sum] != nullptr; ++sum) {
    std::vector<double> totals(channels);
    for (const std::vector<Real>& part : parts)
      std::transform(totals.begin(), totals.end(), &part[sum * channels], totals.begin(), std::plus());
    if (sum == kOfBias) {
      std::ranges::transform(totals, static_cast<T*>(job.sums[sum]), narrow<T>);
    } else {
      std::ranges::copy(totals, static_cast<Real*>(job.sums[sum]));
    }
  }
}

template <typename T>
void normalize(const CellJob& job, const Cells<T>& cells) {
  using Real = SumOf<T>;
  const int64_t channels = job.channels;
  NormalizedCells<Real> some(kCellsAtOnce, job.channels, cells.bias, static_cast<const Real*>(job.weight),
                             job.epsilon);
  vectorized([&] {
    for (int first = 0; first < cells.count; first += kCellsAtOnce) {
      const int count = std::min(kCellsAtOnce, cells.count - first);
      some.read(cells.input + first * channels, count);
      for (int cell = 0; cell < count; ++cell) {
        const int64_t offset = (first + cell) * channels;
        if (cells.gradient == nullptr) {
          some.write(cell, static_cast<const Real*>(job.shift), cells.output + offset);
        } else {
          some.differentiate(cell, cells.gradient + offset, cells.output + offset, cells.sums);
        }
      }
    }
  });
}

// In place. `values` holds whole runs.
void gelu_or_slope(std::vector<float>& values, bool slopes) {
  with_lanes([&]<typename L>(L) {
    for (float *run = values.data(), *end = run + values.size(); run != end; run += kGeluRun) {
      gelu_of_run<L>([&](int at) { return L::load(run + at); },
                     [&](int at, auto value, auto slope) { L::store(run + at, slopes ? slope : value); });
    }
  });
}

void gelu_or_slope(std::vector<double>& values, bool slopes) {
  for (double& value : values) value = slopes ? gelu_slope(value) : value * normal_cdf(value);
}

template <typename T>
void activate(const int channels, const Cells<T> cells) {
  std::vector<SumOf<T>> row(round_up(channels, kGeluRun));
  SumOf<T>* values = row.data();
  for (int64_t at = 0; at < int64_t{cells.count} * channels; at += channels) {
    vectorized([=] {
      for (int i = 0; i < channels; ++i) values[i] = widen(cells.input[at + i]) + cells.bias[i];
    });
    gelu_or_slope(row, cells.gradient != nullptr);
    vectorized([=] {
      for (int i = 0; i < channels && cells.gradient != nullptr; ++i)
        cells.sums[i] += values[i] *= widen(cells.gradient[at + i]);
      for (int i = 0; i < channels; ++i) cells.output[at + i] = narrow<T>(values[i]);
    });
  }
}

template <typename T>
void scale(const CellJob job, const Cells<T> cells) {
  using Real = SumOf<T>;
  const int channels = job.channels;
  const auto* weight = static_cast<const Real*>(job.weight);
  for (int64_t cell = 0, at = 0; cell < cells.count; ++cell, at += channels) {
    const Real factor = job.factor<Real>(cells.first + cell);
    if (cells.gradient == nullptr) {
      const T* residual = static_cast<const T*>(job.residual) + cells.first * channels + at;
#pragma omp simd
      for (int i = 0; i < channels; ++i) {
        cells.output[at + i] =
            narrow<T>(widen(residual[i]) + factor * weight[i] * (widen(cells.input[at + i]) + cells.bias[i]));
      }
      continue;
    }
#pragma omp simd
    for (int i = 0; i < channels; ++i) {
      const Real gradient = factor * widen(cells.gradient[at + i]);
      cells.output[at + i] = narrow<T>(gradient * weight[i]);
      cells.sums[kOfBias * channels + i] += gradient * weight[i];
      cells.sums[kOfWeight * channels + i] += gradient * (widen(cells.input[at + i]) + cells.bias[i]);
    }
  }
}

}  // namespace

void layer_norm(const CellJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    over_cells<T>(job, [&](const Cells<T>& cells) { normalize(job, cells); });
  });
}

void gelu(const CellJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    over_cells<T>(job, [&](const Cells<T>& cells) { activate(job.channels, cells); });
  });
}

void layer_scale(const CellJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    over_cells<T>(job, [&](const Cells<T>& cells) { vectorized([&] { scale(job, cells); }); });
  });
}

}  // namespace frcnn::cpu
