#pragma once

#include <map>

#include "detection/model/convnext_block.h"

namespace frcnn {

// What a pass in training knows of its input's rows. Either may be undefined.
struct TrainingRows {
  at::Tensor is_real;  // as `apply_live_norm` takes it
  at::Tensor keys;     // [N] int64 random bits, which decide what drop path drops
};

// Runs the graphs of a Network with a set of weights. All values are channels-last maps of the compute type.
class NetworkRunner {
 public:
  // Plans each layer. `network` and `weights` must outlive it. Only weights that need a gradient may change.
  NetworkRunner(const Network& network, const NetworkWeights& weights, PlanContext context);

  const Network& network() const { return network_; }
  const PlanContext& context() const { return context_; }

  Tensors run(const Graph& graph, const at::Tensor& input, const TrainingRows& rows = {}) const;

  // Whether, without gradients, anything still reads the values of this layer's weight.
  bool reads_weight(int layer) const;

  // The plans and fused kernels that its layers have run on, but for those that were given up.
  std::vector<std::string> fast_paths() const;

  // A predictor's two layers as one, which reads the hidden values once. With a multiple of 8 outputs it runs
  // on tensor cores.
  LayerWeights joined_weights(BoxPredictor predictor) const;
  at::Tensor predict(BoxPredictor predictor, const LayerWeights& joined, const at::Tensor& hidden) const;

  // A transposed layer and its ReLU, as a pointwise layer with four times the channels: each cell of the
  // result holds the 2 x 2 cells that it is upsampled to, row by row.
  at::Tensor upsample_in_blocks(int layer, const at::Tensor& input) const;

  // The plans of the RPN's nodes and then of its predictor, without padding, for patches of a map.
  const std::vector<Plan>& patch_plans() const { return patch_plans_; }
  const LayerWeights& weights(int layer) const { return weights_[layer]; }

 private:
  void plan_blocks(const Graph& graph);
  LayerWeights pointwise_weights(int layer) const;  // of a transposed one
  bool is_packed_in_block(int layer) const;
  bool takes_convnext_kernel(const Node& node) const;
  Tensors apply_layer(const Node& node, const at::Tensor& input, const at::Tensor& residual, int uses,
                      const TrainingRows& rows) const;

  const Network& network_;
  const NetworkWeights& weights_;
  PlanContext context_;
  std::vector<Plan> plans_;  // of each layer; that of a predictor's logits runs its `joined_weights`
  std::vector<Plan> patch_plans_;
  std::vector<const PlanKind*> plan_kinds_;       // of `plans_`
  std::map<int, FusedBlock> blocks_;              // by their first layer
  std::map<int, LayerWeights> constant_outputs_;  // by BoxPredictor::logits, or a transposed layer
};

}  // namespace frcnn
