#include "detection/model/convnext_block.h"

#include <algorithm>

namespace frcnn {

bool FusedBlock::is_better(BlockNodes nodes, const Network& network, const PlanContext& context) {
  const auto plan_of = [&](const Node& node) { return &choose_plan(network.layers[node.layer], context); };
  return plan_of(nodes[0]) == &kDepthwise && plan_of(nodes[1]) == &kDirect;
}

FusedBlock::FusedBlock(BlockNodes nodes, const Network& network, const NetworkWeights& weights)
    : weights_(weights), epsilon_(network.layers[nodes[0].layer].norm_epsilon) {
  std::ranges::transform(nodes, layers_.begin(), &Node::layer);
  for (const int index : {1, 2}) {
    const at::Tensor& weight = weights[layers_.at(index)].weight;
    if (!weight.requires_grad()) packed_.at(index) = CpuConvolution{}.pack(weight);
  }
}

bool FusedBlock::has_packed(int layer) const {
  return (layer == layers_[1] && packed_[1]) || (layer == layers_[2] && packed_[2]);
}

at::Tensor FusedBlock::apply(const at::Tensor& input, const at::Tensor& filtered,
                             const at::Tensor& factors) const {
  const auto pointwise = [&](int index) {
    const LayerWeights& own = weights_[layers_.at(index)];
    return PointwiseLayer{own.weight, own.bias, packed_.at(index) ? &*packed_.at(index) : nullptr};
  };
  const LayerWeights& first = weights_[layers_[0]];
  // A layer that does not learn has its scale folded in, and so no norm weight.
  return apply_mlp(filtered,
                   {first.bias, LayerNorm{first.norm_weight, first.norm_bias, epsilon_}, pointwise(1),
                    pointwise(2), ScaledResidual{input, weights_[layers_[2]].norm_weight, factors}});
}

// Float64 is the reference of the other types, and so goes the plain way.
bool uses_convnext_kernels(const PlanContext& context) {
  return context.has_convnext_kernels && context.placement.compute_type != at::kDouble;
}

bool has_convnext_kernel(const Node& node, const Layer& layer, const LayerWeights& weights) {
  const Norm norm = weights.norm_weight.defined() ? layer.norm_kind : Norm::kNone;
  if (node.activation == Activation::kGelu)
    return norm == Norm::kNone && node.residual < 0 && node.drop_path == 0;
  if (node.activation != Activation::kNone) return false;
  if (norm == Norm::kLayer) return node.residual < 0 && node.drop_path == 0;
  return norm == Norm::kScale && node.residual >= 0 && !node.upsample_residual;
}

at::Tensor apply_convnext_kernel(const at::Tensor& map, const Layer& layer, const LayerWeights& weights,
                                 const ScaledResidual& ending) {
  if (!weights.norm_weight.defined()) return apply_gelu(map, weights.bias);
  if (layer.norm_kind == Norm::kScale) return apply_layer_scale(map, weights.bias, ending);
  return apply_layer_norm(map, weights.bias, {weights.norm_weight, weights.norm_bias, layer.norm_epsilon});
}

}  // namespace frcnn
