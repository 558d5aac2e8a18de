#pragma once

#include "ops/box.h"
#include "ops/elements.h"

namespace frcnn {

// Over the cells of one image and channel. The forward pass sums x and x², and the backward pass the gradient
// g and g x.
struct Moments {
  double first = 0;
  double second = 0;
};

// A cell's result is of_input * x + of_gradient * g + constant.
template <typename Real>
struct NormFactors {
  Real of_input;
  Real of_gradient;
  Real constant;
};

// Either pass of GroupNorm (Wu and He, 2018) on channels-last maps: moments, then factors, then one pass over
// the map. All but the maps have the type's SumOf.
struct GroupNormJob {
  ElementType type;
  int images;
  int cells;
  int channels;
  int groups;
  double epsilon;
  const void* input;          // [images, cells, channels]
  const void* gradient;       // likewise; null in the forward pass
  void* output;               // likewise
  const void* weight;         // [channels]
  const void* bias;           // [channels]; the forward pass only
  void* statistics;           // [images, groups, 2]: mean and 1 / deviation, which the forward pass writes
  void* parameter_gradients;  // [images, 2, channels]: of the weight and the bias; the backward pass only

  // `moments_of(c)` gives those of the image's channel c.
  template <typename Real, typename MomentsOf>
  FRCNN_HOST_DEVICE NormFactors<Real> factors(int64_t image, int channel, const MomentsOf& moments_of) const {
    const int size = channels / groups;
    const int first = channel / size * size;
    const double count = static_cast<double>(size) * cells;
    const auto* weights = static_cast<const Real*>(weight);
    Real* saved = static_cast<Real*>(statistics) + (image * groups + channel / size) * 2;
    Moments means;
    for (int other = first; other < first + size; ++other) {
      const double share = (gradient != nullptr ? weights[other] : 1) / count;
      means.first += share * moments_of(other).first;
      means.second += share * moments_of(other).second;
    }
    if (gradient == nullptr) {
      const double inverse = 1 / ::sqrt(larger(means.second - means.first * means.first, 0.0) + epsilon);
      if (channel == first) {
        saved[0] = static_cast<Real>(means.first);
        saved[1] = static_cast<Real>(inverse);
      }
      const double scale = weights[channel] * inverse;
      return {static_cast<Real>(scale), 0,
              static_cast<Real>(static_cast<const Real*>(bias)[channel] - means.first * scale)};
    }
    const double mean = saved[0];
    const double inverse = saved[1];
    const Moments own = moments_of(channel);
    Real* results = static_cast<Real*>(parameter_gradients) + image * 2 * channels + channel;
    results[0] = static_cast<Real>((own.second - mean * own.first) * inverse);
    results[channels] = static_cast<Real>(own.first);
    const double of_input = (mean * means.first - means.second) * inverse * inverse * inverse;
    return {static_cast<Real>(of_input), static_cast<Real>(weights[channel] * inverse),
            static_cast<Real>(-of_input * mean - means.first * inverse)};
  }
};

}  // namespace frcnn
