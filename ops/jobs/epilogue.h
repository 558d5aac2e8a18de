#pragma once

#include "ops/elements.h"

namespace frcnn {

// What follows a convolution, in one pass and in place.
struct EpilogueJob {
  ElementType type;
  int rows;  // of all images
  int width;
  int channels;
  void* values;          // [rows, width, channels]
  const void* bias;      // [channels], or null
  const void* residual;  // [rows >> residual_shift, width >> residual_shift, channels], or null
  int residual_shift;
  bool relu;

  FRCNN_HOST_DEVICE int64_t offset(int row, int x, int shift = 0) const {
    return (int64_t{row >> shift} * (width >> shift) + (x >> shift)) * channels;
  }

  // NaN passes, so that a step that has diverged is seen.
  template <typename Real>
  FRCNN_HOST_DEVICE Real activate(Real value) const {
    return relu && value < 0 ? Real{0} : value;
  }
};

constexpr int kMaxGradientParts = 3;

// The sum of the gradients of a layer's uses, taken back through its ReLU.
struct GradientSumJob {
  ElementType type;
  int64_t size;
  int part_count;
  const void* parts[kMaxGradientParts];
  const void* relu_output;  // or null
  void* sum;
};

}  // namespace frcnn
