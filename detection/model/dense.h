#pragma once

#include "detection/model/layer_weights.h"
#include "ops/pool_pyramid.h"
#include "ops/prepare_images.h"

namespace frcnn {

struct HeadOutput {
  at::Tensor logits;  // [rows, columns]
  at::Tensor deltas;  // [rows, 4 * columns]
};

// Runs the graphs of a Network with a set of weights. All maps are channels-last, in the compute type.
class DenseLayers {
 public:
  // Both must outlive the object.
  DenseLayers(const Network& network, const NetworkWeights& weights) : network_(network), weights_(weights) {}

  Pyramid pyramid(const at::Tensor& images) const;

  // The RPN in every cell of every map, without gradients, in the layout that `propose` takes.
  std::vector<at::Tensor> rpn_everywhere(const Pyramid& pyramid) const;

  // The RPN at the centres of [rows, C, size, size] patches. Its losses touch only the sampled anchors, so
  // this gives the gradient of the dense head at a small share of the cost.
  HeadOutput rpn_at_patches(const at::Tensor& patches) const;
  int rpn_patch_size() const;

  HeadOutput box_head(const at::Tensor& pooled) const;

 private:
  enum class Extent { kEveryCell, kCentreOnly };

  // The graph's input and the values of its first `node_count` nodes; those that are used up are undefined.
  std::vector<at::Tensor> run(const Graph& graph, const at::Tensor& input, Extent extent,
                              size_t node_count) const;
  at::Tensor apply_layer(const Node& node, const at::Tensor& input, const at::Tensor& residual,
                         Extent extent) const;
  HeadOutput run_head(const Graph& graph, const at::Tensor& input) const;

  const Network& network_;
  const NetworkWeights& weights_;
};

PixelStatistics pixel_statistics(const InputOptions& options);

}  // namespace frcnn
