#pragma once

#include "detection/model/layer_weights.h"

namespace frcnn {

// Group norm, or batch norm as in training, which also moves the running statistics. `real_rows` is [N] bool,
// or undefined if all are real; the others have no part in a batch's statistics.
at::Tensor apply_live_norm(const at::Tensor& input, const LayerWeights& weights, double epsilon,
                           const at::Tensor& real_rows);

}  // namespace frcnn
