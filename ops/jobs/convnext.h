#pragma once

#include <cmath>

#include "ops/elements.h"

// What follows the convolutions of a ConvNeXt (Liu et al., 2022): LayerNorm over the channels of each cell,
// GELU, or the layer scale with drop path and the residual. Each first adds the convolution's bias.

namespace frcnn {

// The backward pass sums these gradients over all cells. GELU has the first, and the layer scale two.
enum CellSum { kOfBias, kOfWeight, kOfShift, kCellSums };

// Either pass of one of the three. The maps, the bias and its gradient are of `type`, and the other arrays of
// its SumOf.
struct CellJob {
  ElementType type;
  int64_t cells;  // of all images
  int channels;
  const void* input;      // [cells, channels]
  const void* bias;       // [channels], or null
  const void* gradient;   // [cells, channels]; null in the forward pass
  void* output;           // [cells, channels]: the result, or the gradient by the input
  void* sums[kCellSums];  // [channels] each; the backward pass only

  const void* weight;  // [channels]: LayerNorm's, or the layer scale
  const void* shift;   // [channels]: LayerNorm's
  double epsilon;

  const void* residual;  // [cells, channels]: added after the layer scale
  const void* factors;   // [images]: drop path's, or null
  int64_t cells_per_image;

  bool is_backward() const { return sums[kOfBias] != nullptr; }

  template <typename Real>
  FRCNN_HOST_DEVICE Real factor(int64_t cell) const {
    return factors != nullptr ? static_cast<const Real*>(factors)[cell / cells_per_image] : 1;
  }
};

// GELU (Hendrycks and Gimpel, 2016) is x times this.
template <typename Real>
FRCNN_HOST_DEVICE Real normal_cdf(Real x) {
  return Real{0.5} + Real{0.5} * std::erf(x * static_cast<Real>(0.70710678118654752));
}

template <typename Real>
FRCNN_HOST_DEVICE Real gelu_slope(Real x) {
  return normal_cdf(x) + x * static_cast<Real>(0.39894228040143268) * std::exp(Real{-0.5} * x * x);
}

}  // namespace frcnn
