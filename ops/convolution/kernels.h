#pragma once

#include "ops/convolution/gemm.h"
#include "ops/jobs/epilogue.h"

// The CPU's convolutions, on channels-last maps of float32 or bf16. No result depends on the
// number of threads.

namespace frcnn::cpu {

struct Maps {
  ElementType type;
  void* data;  // [images, height, width, channels]
  int images;
  int height;
  int width;
  int channels;

  int64_t cells() const { return int64_t{images} * height * width; }
  template <typename T>
  T* cell(int image, int y, int x) const {
    return static_cast<T*>(data) + ((int64_t{image} * height + y) * width + x) * channels;
  }
};

struct Window {
  int side = 1;
  int stride = 1;
  int padding = 0;
};

// These have no groups. `filters` has a step for each word of a window, and a column for each output.
void convolve_directly(const Maps& input, Window window, const Panels& filters, const Maps& output,
                       const EpilogueJob& epilogue);
// `of_weight` is [outputs, side, side, inputs].
void direct_weight_gradient(const Maps& input, Window window, const Maps& gradient, void* of_weight);

// These have a window of 3 x 3 with a padding of 1, and a multiple of 16 channels on both sides. `filters`
// are floats. With `skips_zeros` the epilogue must be empty.
void convolve_by_winograd(const Maps& input, const Panels& filters, const Maps& output,
                          const EpilogueJob& epilogue, bool skips_zeros);
void winograd_weight_gradient(const Maps& input, const Maps& gradient, void* of_weight);

constexpr int kDepthwiseSide = 7;
constexpr int kDepthwiseChannels = 8;  // The channels are a multiple of this.

// These keep the maps' size. `weight` and `of_weight` are [channels, side, side] of the maps' type.
void convolve_depthwise(const Maps& input, const void* weight, const Maps& output);
void depthwise_gradients(const Maps& input, const void* weight, const Maps& gradient, const Maps& of_input,
                         void* of_weight);

}  // namespace frcnn::cpu
