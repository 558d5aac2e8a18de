#pragma once

#include "ops/epilogue.h"

// Our own convolutions on the CPU, in float32 or bf16. Maps are [N, C, H, W] and weights
// [outputs, C / groups, side, side]. Results are channels-last, and do not depend on the number of threads.

namespace frcnn {

namespace cpu {
struct Panels;
}

// Without groups.
struct CpuConvolution {
  int side = 1;
  int stride = 1;
  int padding = 0;
  // It has floats between its transforms whatever the type, and needs a side of 3, a stride and
  // a padding of 1, and a multiple of 16 inputs and outputs.
  bool by_winograd = false;

  struct Filters {
    at::Tensor words;
    int64_t inputs = 0;
    int64_t outputs = 0;
    at::ScalarType type = at::kFloat;

    cpu::Panels panels() const;
  };

  Filters pack(const at::Tensor& weight) const;
  // Those whose convolution with a gradient is `input_gradient`: flipped, with inputs and outputs swapped.
  Filters pack_flipped(const at::Tensor& weight) const;
  at::Tensor forward(const at::Tensor& input, const Filters& filters, const Epilogue& epilogue) const;

  // `gradient` is by the bare convolution's output. The first needs a stride of 1.
  at::Tensor input_gradient(const at::Tensor& weight, const at::Tensor& gradient) const;
  at::Tensor weight_gradient(const at::Tensor& input, const at::Tensor& gradient) const;
};

// ConvNeXt's depthwise convolution: 7 x 7 with a padding of 3, on a multiple of 8 channels.
at::Tensor convolve_depthwise(const at::Tensor& input, const at::Tensor& weight);

struct DepthwiseGradients {
  at::Tensor input;
  at::Tensor weight;
};
DepthwiseGradients depthwise_gradients(const at::Tensor& input, const at::Tensor& weight,
                                       const at::Tensor& gradient);

}  // namespace frcnn
