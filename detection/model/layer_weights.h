#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "detection/network/folding.h"

namespace frcnn {

// What one layer computes with. A batch norm that does not learn is folded into `weight` and `bias`.
struct LayerWeights {
  at::Tensor weight;  // [out, in / groups, kernel, kernel] channels-last, compute type; linear layers too
  at::Tensor bias;    // [out] compute type; may be undefined
  // [out] master type; defined for a live norm only, the last two for a batch norm
  at::Tensor norm_weight;
  at::Tensor norm_bias;
  at::Tensor running_mean;
  at::Tensor running_variance;
};

using NetworkWeights = std::vector<LayerWeights>;  // one for each of Network::layers

// Where and in which types a model computes.
struct Placement {
  c10::Device device;
  c10::ScalarType compute_type;

  c10::ScalarType master_type() const { return compute_type == c10::kDouble ? c10::kDouble : c10::kFloat; }
  at::TensorOptions compute() const { return at::TensorOptions(device).dtype(compute_type); }
  at::TensorOptions master() const { return at::TensorOptions(device).dtype(master_type()); }
};

// A view of float32 or float64 values, which must outlive it.
at::Tensor as_tensor(const HostTensor& host);
// A float32 copy in row-major order, with the given shape.
HostTensor to_host(const at::Tensor& tensor, const std::vector<int64_t>& shape);

// [N, C, H, W] as [N, H * W * C], which is a view if it is channels-last; and rows as maps of one cell.
inline at::Tensor as_rows(const at::Tensor& maps) { return maps.permute({0, 2, 3, 1}).flatten(1); }
inline at::Tensor as_cells(const at::Tensor& rows) {
  return rows.view({rows.size(0), 1, 1, rows.size(1)}).permute({0, 3, 1, 2});
}

// The weights of a layer that does not learn.
LayerWeights constant_layer(const Layer& layer, const TensorMap& weights, const Placement& placement);

// Where a projection shortcut and the layer that it is added to both have folded norms, gives both shifts to
// that layer. The projection then needs no pass for a bias.
void merge_shortcut_biases(NetworkWeights& layers, const Network& network, const TensorMap& weights);

// A norm that is not folded. Batch norm is as in training, and also moves the running statistics. `real_rows`
// is [N] bool, or undefined if all are real; the others have no part in a batch's statistics.
at::Tensor apply_live_norm(const at::Tensor& input, const Layer& layer, const LayerWeights& weights,
                           const at::Tensor& real_rows);

}  // namespace frcnn
