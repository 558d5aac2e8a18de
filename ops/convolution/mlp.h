#pragma once

#include "ops/convolution/gemm.h"
#include "ops/jobs/convnext.h"

// All of a ConvNeXt block (Liu et al., 2022) after its depthwise convolution: LayerNorm, fc1, GELU, fc2, the
// layer scale and the residual. No result depends on the number of threads.

namespace frcnn::cpu {

constexpr int kMlpChannels = 8;  // The channels are a multiple of this, and the hidden ones of four times it.

// Maps are [cells, channels] of `type`, which is float32 or bf16.
struct MlpJob {
  ElementType type;
  int64_t cells;
  int channels;
  int hidden;
  const void* input;
  const float* input_bias;
  const float* norm_weight;
  const float* norm_shift;
  double epsilon;
  const float* fc1_bias;  // [hidden]
  const float* fc2_bias;  // [channels]
  const float* scale;     // [channels]
  const float* factors;   // [images]: drop path's, or null
  int64_t cells_per_image;
  // The forward pass has the weights' rows as columns, and the backward pass as steps.
  Panels fc1;
  Panels fc2;
  void* before_gelu;  // [cells, hidden], which the forward pass writes for the backward one; or null

  float factor(int64_t cell) const { return factors != nullptr ? factors[cell / cells_per_image] : 1; }
};

void mlp_forward(const MlpJob& job, const void* residual, void* output);

struct MlpGradients {
  void* input;      // a map
  void* fc1;        // [hidden, channels] of the maps' type
  void* fc2;        // [channels, hidden], likewise
  float* norm;      // [kCellSums, channels]: by the input's bias and the norm's weight and shift
  float* fc1_bias;  // [hidden]
  float* fc2_bias;  // [channels]
  float* scale;     // [channels]
};

// `fc2_weight` is [channels, hidden] of the maps' type.
void mlp_backward(const MlpJob& job, const void* fc2_weight, const void* gradient, const MlpGradients& of);

}  // namespace frcnn::cpu
