#pragma once

#include "ops/convnext.h"
#include "ops/convolve.h"

// All of a ConvNeXt block after its depthwise convolution as one op of the CPU, with autograd. It computes in
// float32 or bf16, on maps of a multiple of 8 channels.

namespace frcnn {

// Weights and biases have the maps' type.
struct PointwiseLayer {
  at::Tensor weight;  // [outputs, inputs, 1, 1]
  at::Tensor bias;    // [outputs]
  // Where the weight needs no gradient: `CpuConvolution{}.pack(weight)`, which then stands in for it; or null
  const CpuConvolution::Filters* packed = nullptr;
};

struct ConvNextMlp {
  at::Tensor input_bias;  // the depthwise convolution's
  LayerNorm norm;
  PointwiseLayer fc1;     // to four times the channels, before the GELU
  PointwiseLayer fc2;     // and back
  ScaledResidual ending;  // whose scale may be undefined here
};

at::Tensor apply_mlp(const at::Tensor& map, const ConvNextMlp& mlp);

}  // namespace frcnn
