#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "ops/convolution/lanes.h"
#include "ops/jobs/convnext.h"

namespace frcnn::cpu {

// LayerNorm of a few cells at a time, whose normalized values it keeps in the cache. Each step goes over all
// of them, so that one cell's sums overlap with the next one's. Call it from `vectorized` code.
template <typename Real>
class NormalizedCells {
 public:
  // `bias`, which is added to the input, and `weight` have `channels` elements, and must outlive it.
  NormalizedCells(int capacity, int channels, const Real* bias, const Real* weight, double epsilon)
      : channels_(channels),
        bias_(bias),
        weight_(weight),
        epsilon_(static_cast<Real>(epsilon)),
        values_(std::make_unique_for_overwrite<Real[]>(static_cast<size_t>(capacity) * channels)),
        inverse_deviations_(capacity) {}

  template <typename T>
  void read(const T* input, int count) {
    const int channels = channels_;
    const Real share = Real{1} / static_cast<Real>(channels);
    const Real* bias = bias_;
    Real* moments = inverse_deviations_.data();
    for (int cell = 0; cell < count; ++cell, input += channels) {
      Real* values = row(cell);
      moments[cell] = share * sum_of(channels, [&](int i) { return values[i] = widen(input[i]) + bias[i]; });
    }
    for (int cell = 0; cell < count; ++cell) {
      Real* values = row(cell);
      const Real mean = moments[cell];
      moments[cell] = share * sum_of(channels, [&](int i) {
                        values[i] -= mean;
                        return values[i] * values[i];
                      });
    }
    for (int cell = 0; cell < count; ++cell) moments[cell] = 1 / std::sqrt(moments[cell] + epsilon_);
  }

  template <typename T>
  void write(int cell, const Real* shift, T* output) const {
    const Real* values = row(cell);
    const Real* weight = weight_;
    const Real inverse = inverse_deviations_[cell];
    for_each(channels_, [&](int i) { output[i] = narrow<T>(values[i] * inverse * weight[i] + shift[i]); });
  }

  // `sums` is [kCellSums, channels], and is added to.
  template <typename Gradient, typename T>
  void differentiate(int cell, const Gradient* gradient, T* of_input, Real* sums) const {
    const int channels = channels_;
    const Real* values = row(cell);
    const Real* weight = weight_;
    const Real inverse = inverse_deviations_[cell], share = Real{1} / static_cast<Real>(channels);
    const Real mean = share * sum_of(channels, [&](int i) { return widen(gradient[i]) * weight[i]; });
    const Real product =
        share * inverse * sum_of(channels, [&](int i) { return widen(gradient[i]) * weight[i] * values[i]; });
    for_each(channels, [&](int i) {
      const Real own = widen(gradient[i]), normalized = values[i] * inverse;
      const Real result = inverse * (own * weight[i] - mean - normalized * product);
      of_input[i] = narrow<T>(result);
      sums[kOfBias * channels + i] += result;
      sums[kOfWeight * channels + i] += own * normalized;
      sums[kOfShift * channels + i] += own;
    });
  }

 private:
  // A ConvNeXt's channels are a small multiple of this, which wider vectors would leave a rest of.
  static constexpr int kLanes = 8;

  template <typename Step>
  static void for_each(int count, const Step& step) {
    int first = 0;
    for (; first + kLanes <= count; first += kLanes) {
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) step(first + lane);
    }
    for (; first < count; ++first) step(first);
  }

  template <typename Term>
  static Real sum_of(int count, const Term& term) {
    // An OpenMP reduction would add up its lanes one by one.
    typename VectorOf<Real, kLanes>::Type sums{};
    int first = 0;
    for (; first + kLanes <= count; first += kLanes) {
      Real terms[kLanes];
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) terms[lane] = term(first + lane);
      sums += std::bit_cast<decltype(sums)>(terms);
    }
    const auto four =
        __builtin_shufflevector(sums, sums, 0, 1, 2, 3) + __builtin_shufflevector(sums, sums, 4, 5, 6, 7);
    Real sum = (four[0] + four[2]) + (four[1] + four[3]);
    for (; first < count; ++first) sum += term(first);
    return sum;
  }

  Real* row(int cell) const { return values_.get() + static_cast<int64_t>(cell) * channels_; }

  int channels_;
  const Real* bias_;
  const Real* weight_;
  Real epsilon_;
  std::unique_ptr<Real[]> values_;  // less their means
  std::vector<Real> inverse_deviations_;
};

}  // namespace frcnn::cpu
