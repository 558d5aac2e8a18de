#pragma once

#include "detection/network/tensors.h"

namespace frcnn {

// A layer's bias and a scale, or a batch norm with fixed statistics, are y = scale * x + shift. Both are
// [out] float64.
struct FoldedNorm {
  HostTensor scale;
  HostTensor shift;
};
FoldedNorm fold_norm(const Layer& layer, const TensorMap& weights);

// A layer that does not learn, with such a norm folded in. The tensors are float32 or float64.
struct FoldedLayer {
  HostTensor weight;
  std::optional<HostTensor> bias;
};
FoldedLayer fold_layer(const Layer& layer, const TensorMap& weights);

}  // namespace frcnn
