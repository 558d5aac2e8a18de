#include "detection/model/runner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/upsample_nearest2d.h>

#include <algorithm>

#include "ops/maps.h"
#include "ops/random.h"

namespace frcnn {
namespace {

// A value of a graph, which is freed with its last use.
struct Value {
  int uses_left = 0;
  Tensors aliases;

  at::Tensor use() {
    const at::Tensor tensor = aliases[--uses_left % aliases.size()];
    if (uses_left == 0) aliases.clear();
    return tensor;
  }
};

// Drop path (Huang et al., 2016). [N]: 0 for the images that skip the node, and for the others what keeps the
// mean; undefined where none can skip it. A key times an odd number of the layer's own wraps around to a new
// draw.
at::Tensor drop_path_factors(const Node& node, const at::Tensor& keys, const at::Tensor& map) {
  if (node.drop_path == 0 || !keys.defined()) return {};
  const at::ScalarType type = map.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const auto multiplier = static_cast<int64_t>(random_bits(0, node.layer) | 1);
  const auto least = static_cast<int64_t>(std::ldexp(node.drop_path - 0.5, 64));
  return keys.mul(multiplier).ge(least).to(type).div(1 - node.drop_path);
}

}  // namespace

NetworkRunner::NetworkRunner(const Network& network, const NetworkWeights& weights, PlanContext context)
    : network_(network), weights_(weights), context_(std::move(context)) {
  plan_blocks(network.backbone);
  for (const Graph& graph : network.roi_graphs) plan_blocks(graph);
  std::vector<Layer> layers = network.layers;
  const auto join = [&](BoxPredictor predictor) {
    layers[predictor.logits].out_channels =
        (network.classes(predictor) + 4 * network.boxes(predictor) + 7) / 8 * 8;
    if (!weights[predictor.logits].weight.requires_grad())
      constant_outputs_.emplace(predictor.logits, joined_weights(predictor));
  };
  join(network.rpn);
  std::ranges::for_each(network.box_predictors, join);
  for (int index = 0; index < std::ssize(layers); ++index) {
    if (Layer& layer = layers[index]; layer.transposed) {
      layer.out_channels *= 4;
      layer.kernel = layer.stride = 1;
      layer.padding = 0;
      if (!weights[index].weight.requires_grad() && !layer.read_by_head)
        constant_outputs_.emplace(index, pointwise_weights(index));
    }
    const auto joined = constant_outputs_.find(index);
    const at::Tensor& weight = (joined != constant_outputs_.end() ? joined->second : weights[index]).weight;
    plan_kinds_.push_back(&choose_plan(layers[index], context_));
    plans_.push_back(plan_kinds_.back()->make(layers[index], context_));
    if (weight.defined() && !weight.requires_grad() && !is_packed_in_block(index) &&
        !layers[index].read_by_head)
      plans_.back()->keep(weight);
  }

  const auto plan_on_patches = [&](Layer layer, bool covers_them) {
    layer.padding = 0;
    layer.linear = covers_them;
    patch_plans_.push_back(plan_convolution(layer, context_));
  };
  const std::vector<Node>& nodes = network.rpn_body.nodes;
  for (const Node& node : nodes) plan_on_patches(layers[node.layer], &node == &nodes.back());
  plan_on_patches(layers[network.rpn.logits], true);
}

void NetworkRunner::plan_blocks(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.begins_block) continue;
    const BlockNodes nodes(&node, kBlockNodes);
    if (FusedBlock::is_better(nodes, network_, context_))
      blocks_.try_emplace(node.layer, nodes, network_, weights_);
  }
}

bool NetworkRunner::is_packed_in_block(int layer) const {
  return std::ranges::any_of(blocks_, [&](const auto& block) { return block.second.has_packed(layer); });
}

bool NetworkRunner::takes_convnext_kernel(const Node& node) const {
  return uses_convnext_kernels(context_) && node.layer >= 0 &&
         !context_.failed.has(FastPath::kFusedConvNext) &&
         has_convnext_kernel(node, network_.layers[node.layer], weights_[node.layer]);
}

std::vector<std::string> NetworkRunner::fast_paths() const {
  std::vector<std::string> names;
  for (const PlanKind* kind : context_.kinds) {
    bool has_served = false;
    for (size_t layer = 0; layer < plans_.size(); ++layer)
      has_served |=
          plan_kinds_[layer] == kind && network_.layers[layer].has_weight && plans_[layer]->has_served();
    if (has_served && kind != &kPlain && !(kind->path && context_.failed.has(*kind->path)))
      names.emplace_back(kind->name);
  }
  if (!blocks_.empty()) names.emplace_back(FusedBlock::kName);
  if (std::ranges::any_of(network_.backbone.nodes,
                          [&](const Node& node) { return takes_convnext_kernel(node); }))
    names.push_back(name_of(FastPath::kFusedConvNext));
  return names;
}

bool NetworkRunner::reads_weight(int layer) const {
  if (is_packed_in_block(layer)) return false;
  const std::vector<Node>& on_patches = network_.rpn_body.nodes;
  return plans_[layer]->reads_weight() || std::ranges::count(on_patches, layer, &Node::layer) > 0;
}

Tensors NetworkRunner::apply_layer(const Node& node, const at::Tensor& input, const at::Tensor& residual,
                                   int uses, const TrainingRows& rows) const {
  const ConvolutionPlan& plan = *plans_[node.layer];
  const LayerWeights& weights = weights_[node.layer];
  const bool relu = node.activation == Activation::kRelu;
  const bool gelu = node.activation == Activation::kGelu;
  const Layer& layer = network_.layers[node.layer];
  const at::Tensor factors = drop_path_factors(node, rows.keys, input);
  if (!weights.norm_weight.defined() && !gelu && !factors.defined())
    return plan.apply(input, weights.weight, {weights.bias, residual, node.upsample_residual, relu}, uses);

  const auto convolve = [&](const at::Tensor& bias) {
    return node.op == Op::kNorm ? input : plan.apply(input, weights.weight, {bias}, 1).front();
  };
  if (takes_convnext_kernel(node)) {
    const at::Tensor bare = convolve({});
    try {
      return {apply_convnext_kernel(bare, layer, weights, {residual, weights.norm_weight, factors})};
    } catch (const std::exception& error) {
      context_.failed.give_up_or_rethrow(FastPath::kFusedConvNext, error, input.is_cuda());
    }
  }
  at::Tensor output = convolve(weights.bias);
  if (weights.norm_weight.defined()) output = apply_live_norm(output, layer, weights, rows.is_real);
  if (factors.defined()) output = output.mul(factors.to(output.scalar_type()).view({-1, 1, 1, 1}));
  if (residual.defined())
    output.add_(node.upsample_residual ? at::upsample_nearest2d(residual, output.sizes().slice(2), 2.0, 2.0)
                                       : residual);
  return {relu ? output.relu_() : gelu ? at::gelu(output) : output};
}

Tensors NetworkRunner::run(const Graph& graph, const at::Tensor& input, const TrainingRows& rows) const {
  std::vector<Value> values(1 + graph.nodes.size());
  for (const int index : graph.outputs) ++values[index].uses_left;
  for (const Node& node : graph.nodes) {
    ++values[node.input].uses_left;
    if (node.residual >= 0) ++values[node.residual].uses_left;
  }
  values[0].aliases = {input};
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const at::Tensor map = values[node.input].use();
    if (const auto block = blocks_.find(node.layer); block != blocks_.end()) {
      index += kBlockNodes - 1;
      const Node& last = graph.nodes[index];
      const at::Tensor filtered = plans_[node.layer]->apply(map, weights_[node.layer].weight, {}, 1).front();
      values[index + 1].aliases = {block->second.apply(values[last.residual].use(), filtered,
                                                       drop_path_factors(last, rows.keys, map))};
      continue;
    }
    const at::Tensor residual = node.residual < 0 ? at::Tensor() : values[node.residual].use();
    Value& result = values[index + 1];
    switch (node.op) {
      case Op::kLayer:
      case Op::kNorm:
        result.aliases = apply_layer(node, map, residual, result.uses_left, rows);
        break;
      case Op::kMaxPool:
        result.aliases = {map.requires_grad() ? at::max_pool2d(map, {3, 3}, {2, 2}, {1, 1})
                                              : max_pool_map(map)};
        break;
      case Op::kSubsample:
        result.aliases = {at::max_pool2d(map, {1, 1}, {2, 2})};
        break;
      case Op::kAveragePool:
        result.aliases = {as_cells(map.mean({2, 3}))};
    }
  }
  Tensors outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), [&](int index) { return values[index].use(); });
  return outputs;
}

LayerWeights NetworkRunner::joined_weights(BoxPredictor predictor) const {
  if (constant_outputs_.contains(predictor.logits)) return constant_outputs_.at(predictor.logits);
  const LayerWeights& logits = weights_[predictor.logits];
  const LayerWeights& deltas = weights_[predictor.deltas];
  const int64_t filler = -(network_.classes(predictor) + 4 * network_.boxes(predictor)) & 7;
  const at::Tensor zeros = logits.weight.new_zeros({filler, logits.weight.size(1)});
  return {.weight = as_cells(at::cat({as_rows(logits.weight), as_rows(deltas.weight), zeros})),
          .bias = at::cat({logits.bias, deltas.bias, zeros.flatten().narrow(0, 0, filler)})};
}

LayerWeights NetworkRunner::pointwise_weights(int layer) const {
  if (constant_outputs_.contains(layer)) return constant_outputs_.at(layer);
  const LayerWeights& own = weights_[layer];
  return {.weight = as_cells(as_rows(own.weight).t().contiguous()), .bias = own.bias.repeat({4})};
}

at::Tensor NetworkRunner::upsample_in_blocks(int layer, const at::Tensor& input) const {
  const LayerWeights weights = pointwise_weights(layer);
  return plans_[layer]->apply(input, weights.weight, {.bias = weights.bias, .relu = true}, 1).front();
}

at::Tensor NetworkRunner::predict(BoxPredictor predictor, const LayerWeights& joined,
                                  const at::Tensor& hidden) const {
  return plans_[predictor.logits]->apply(hidden, joined.weight, {joined.bias}, 1).front();
}

}  // namespace frcnn
