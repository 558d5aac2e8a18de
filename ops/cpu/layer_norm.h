#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "ops/convolution/lanes.h"
#include "ops/jobs/convnext.h"

namespace frcnn::cpu {

// N channels of a cell, as a vector. Left to itself, GCC converts bf16 four at a time and then waits for the
// stores.
template <typename Real, int N>
struct Channels {
  using Values = typename VectorOf<Real, N>::Type;

  template <typename T>
  static constexpr bool kHasLanes =
      std::is_same_v<Real, float> && N > 1 && (std::is_same_v<T, float> || std::is_same_v<T, BFloat16>);

  int first;

  template <typename T>
  Values of(const T* cell) const {
    if constexpr (kHasLanes<T>) return Lanes<N>::load(cell + first);
    Values values;
    for (int lane = 0; lane < N; ++lane) values[lane] = widen(cell[first + lane]);
    return values;
  }

  template <typename T>
  void store(T* cell, Values values) const {
    if constexpr (kHasLanes<T>) return Lanes<N>::store(cell + first, values);
    for (int lane = 0; lane < N; ++lane) cell[first + lane] = narrow<T>(values[lane]);
  }

  void add_to(Real* cell, Values values) const { store(cell, of(cell) + values); }
};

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
      moments[cell] = share * sum_of(channels, [&](auto at) {
                        const auto biased = at.of(input) + at.of(bias);
                        at.store(values, biased);
                        return biased;
                      });
    }
    for (int cell = 0; cell < count; ++cell) {
      Real* values = row(cell);
      const Real mean = moments[cell];
      moments[cell] = share * sum_of(channels, [&](auto at) {
                        const auto centred = at.of(values) - mean;
                        at.store(values, centred);
                        return centred * centred;
                      });
    }
    for (int cell = 0; cell < count; ++cell) moments[cell] = 1 / std::sqrt(moments[cell] + epsilon_);
  }

  template <typename T>
  void write(int cell, const Real* shift, T* output) const {
    const Real* values = row(cell);
    const Real* weight = weight_;
    const Real inverse = inverse_deviations_[cell];
    for_each(channels_,
             [&](auto at) { at.store(output, at.of(values) * inverse * at.of(weight) + at.of(shift)); });
  }

  // `sums` is [kCellSums, channels], and is added to.
  template <typename Gradient, typename T>
  void differentiate(int cell, const Gradient* gradient, T* of_input, Real* sums) const {
    const int channels = channels_;
    const Real* values = row(cell);
    const Real* weight = weight_;
    const Real inverse = inverse_deviations_[cell], share = Real{1} / static_cast<Real>(channels);
    const Real mean = share * sum_of(channels, [&](auto at) { return at.of(gradient) * at.of(weight); });
    const Real product = share * inverse * sum_of(channels, [&](auto at) {
                           return at.of(gradient) * at.of(weight) * at.of(values);
                         });
    for_each(channels, [&](auto at) {
      const auto own = at.of(gradient), normalized = at.of(values) * inverse;
      const auto result = inverse * (own * at.of(weight) - mean - normalized * product);
      at.store(of_input, result);
      at.add_to(sums + kOfBias * channels, result);
      at.add_to(sums + kOfWeight * channels, own * normalized);
      at.add_to(sums + kOfShift * channels, own);
    });
  }

 private:
  // A ConvNeXt's channels are a small multiple of this, which wider vectors would leave a rest of.
  static constexpr int kLanes = 8;

  template <typename Step>
  static void for_each(int count, const Step& step) {
    int first = 0;
    for (; first + kLanes <= count; first += kLanes) step(Channels<Real, kLanes>{first});
    for (; first < count; ++first) step(Channels<Real, 1>{first});
  }

  template <typename Term>
  static Real sum_of(int count, const Term& term) {
    typename Channels<Real, kLanes>::Values sums{};
    int first = 0;
    for (; first + kLanes <= count; first += kLanes) sums += term(Channels<Real, kLanes>{first});
    const auto four =
        __builtin_shufflevector(sums, sums, 0, 1, 2, 3) + __builtin_shufflevector(sums, sums, 4, 5, 6, 7);
    Real sum = (four[0] + four[2]) + (four[1] + four[3]);
    for (; first < count; ++first) sum += term(Channels<Real, 1>{first})[0];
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
