#pragma once

#include <ATen/core/Tensor.h>

// What follows the convolutions of a ConvNeXt, in one pass each way and with autograd. Maps are [N, C, H, W],
// and the results are channels-last. `bias` is [C] of the map's type, is added first, and may be undefined.
// The other parameters are float32, or float64 with such a map.

namespace frcnn {

struct LayerNorm {
  at::Tensor weight;  // [C]
  at::Tensor shift;   // [C]
  double epsilon = 0;
};

// Over the channels of each cell.
at::Tensor apply_layer_norm(const at::Tensor& map, const at::Tensor& bias, const LayerNorm& norm);

at::Tensor apply_gelu(const at::Tensor& map, const at::Tensor& bias);

struct ScaledResidual {
  at::Tensor residual;  // a map
  at::Tensor scale;     // [C]
  at::Tensor factors;   // [N], by which drop path multiplies each image; may be undefined
};

// residual + factors * scale * (map + bias)
at::Tensor apply_layer_scale(const at::Tensor& map, const at::Tensor& bias, const ScaledResidual& ending);

}  // namespace frcnn
