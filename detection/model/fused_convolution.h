#pragma once

#include <vector>

#include "ops/epilogue.h"

namespace frcnn {

struct ConvolutionShape {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
};

struct Convolution {
  at::Tensor input;
  at::Tensor weight;
  ConvolutionShape shape;
};

// The bare convolution; `bias` may be undefined.
at::Tensor convolve(const Convolution& convolution, const at::Tensor& bias = {});

// The convolution and its epilogue, which has a bias, as one autograd node. It gives its result under up to
// `uses` names, one for each consumer, so that the backward pass sums their gradients in the pass that
// applies the ReLU's mask.
std::vector<at::Tensor> fused_convolution(const Convolution& convolution, const Epilogue& epilogue,
                                          int uses = 1);

// An equal convolution, in the form that the input's device runs best. It has autograd.
Convolution suited_to_device(const Convolution& convolution);

// A ResNet's first convolution (3 channels, 7 x 7, stride 2) as an equal one on blocks of 2 x 2 pixels (16
// channels, 4 x 4, stride 1), which tensor cores can run. The input's sides are even.
Convolution stem_on_blocks(const Convolution& stem);

}  // namespace frcnn
