#include "detection/model/runner.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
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

// [rows, 1, size, size]: 1 where a patch lies on its map, else 0.
at::Tensor cells_on_map(const Pyramid& pyramid, const at::Tensor& places, int patch_size) {
  const at::Tensor rows = places.view({-1, 4});
  const at::Tensor offsets = at::arange(-(patch_size / 2), patch_size / 2 + 1, places.options());
  const auto along = [&](int axis) {
    // Each map has half the cells of the one before, rounded up.
    const at::Tensor last = rows.new_full({1}, pyramid.maps.front().size(1 + axis) - 1)
                                .bitwise_right_shift(rows.narrow(1, 0, 1).clamp_min(0));
    const at::Tensor cells = rows.narrow(1, axis, 1).add(offsets);
    return cells.ge(0).logical_and(cells.le(last));
  };
  return along(1)
      .unsqueeze(2)
      .logical_and(along(2).unsqueeze(1))
      .unsqueeze(1)
      .to(pyramid.maps[0].scalar_type());
}

// [N]: 0 for the images that skip the node, and for the others what keeps the mean; undefined where none can
// skip it. A key times an odd number of the layer's own wraps around to a new draw.
at::Tensor drop_path_factors(const Node& node, const at::Tensor& keys, const at::Tensor& map) {
  if (node.drop_path == 0 || !keys.defined()) return {};
  const at::ScalarType type = map.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const auto multiplier = static_cast<int64_t>(random_bits(0, node.layer) | 1);
  const auto least = static_cast<int64_t>(std::ldexp(node.drop_path - 0.5, 64));
  return keys.mul(multiplier).ge(least).to(type).div(1 - node.drop_path);
}

}  // namespace

NetworkRunner::NetworkRunner(const Network& network, const NetworkWeights& weights,
                             const PlanContext& context)
    : network_(network), weights_(weights), uses_convnext_kernels_(uses_convnext_kernels(context)) {
  plan_blocks(network.backbone, context);
  for (const BoxStage& stage : network.box_stages) plan_blocks(stage.head.body, context);
  std::vector<Layer> layers = network.layers;
  const auto join_outputs = [&](const Head& head) {
    layers[head.logits].out_channels = (network.columns(head) + 4 * network.boxes(head) + 7) / 8 * 8;
    if (!weights[head.logits].weight.requires_grad())
      constant_outputs_.emplace(head.logits, output_layer(head));
  };
  join_outputs(network.rpn);
  for (const BoxStage& stage : network.box_stages) join_outputs(stage.head);
  for (int index = 0; index < std::ssize(layers); ++index) {
    const auto joined = constant_outputs_.find(index);
    const at::Tensor& weight = (joined != constant_outputs_.end() ? joined->second : weights[index]).weight;
    plan_kinds_.push_back(&choose_plan(layers[index], context));
    plans_.push_back(plan_kinds_.back()->make(layers[index], context));
    if (weight.defined() && !weight.requires_grad() && !is_packed_in_block(index))
      plans_.back()->keep(weight);
  }

  const auto plan_on_patches = [&](Layer layer, bool covers_them) {
    layer.padding = 0;
    layer.linear = covers_them;
    patch_plans_.push_back(plan_convolution(layer, context));
  };
  const std::vector<Node>& nodes = network.rpn.body.nodes;
  for (const Node& node : nodes) plan_on_patches(layers[node.layer], &node == &nodes.back());
  plan_on_patches(layers[network.rpn.logits], true);
}

void NetworkRunner::plan_blocks(const Graph& graph, const PlanContext& context) {
  for (const Node& node : graph.nodes) {
    if (!node.begins_block) continue;
    const BlockNodes nodes(&node, kBlockNodes);
    if (FusedBlock::is_better(nodes, network_, context))
      blocks_.try_emplace(node.layer, nodes, network_, weights_);
  }
}

bool NetworkRunner::is_packed_in_block(int layer) const {
  return std::ranges::any_of(blocks_, [&](const auto& block) { return block.second.has_packed(layer); });
}

bool NetworkRunner::takes_convnext_kernel(const Node& node) const {
  return uses_convnext_kernels_ && node.layer >= 0 && !has_failed(FastPath::kFusedConvNext) &&
         has_convnext_kernel(node, network_.layers[node.layer], weights_[node.layer]);
}

std::vector<std::string> NetworkRunner::fast_paths() const {
  std::vector<std::string> names;
  for (const PlanKind* kind : kPlanKinds) {
    bool has_served = false;
    for (size_t layer = 0; layer < plans_.size(); ++layer)
      has_served |=
          plan_kinds_[layer] == kind && network_.layers[layer].has_weight && plans_[layer]->has_served();
    if (has_served && kind != &kPlain && !(kind->path && has_failed(*kind->path)))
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
  const std::vector<Node>& on_patches = network_.rpn.body.nodes;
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
      give_up_or_rethrow(FastPath::kFusedConvNext, error, input.is_cuda());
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

Pyramid NetworkRunner::pyramid(const at::Tensor& images, const at::Tensor& keys) const {
  return {run(network_.backbone, images, {.keys = keys}), network_.levels.first, network_.levels.pooled};
}

LayerWeights NetworkRunner::output_layer(const Head& head) const {
  if (constant_outputs_.contains(head.logits)) return constant_outputs_.at(head.logits);
  const LayerWeights& logits = weights_[head.logits];
  const LayerWeights& deltas = weights_[head.deltas];
  const int64_t filler = -(network_.columns(head) + 4 * network_.boxes(head)) & 7;
  const at::Tensor zeros = logits.weight.new_zeros({filler, logits.weight.size(1)});
  return {.weight = as_cells(at::cat({as_rows(logits.weight), as_rows(deltas.weight), zeros})),
          .bias = at::cat({logits.bias, deltas.bias, zeros.flatten().narrow(0, 0, filler)})};
}

Tensors NetworkRunner::rpn_everywhere(const Pyramid& pyramid, const LayerWeights& output) const {
  const at::NoGradGuard no_gradients;
  Tensors heads(pyramid.maps.size());
  std::ranges::transform(pyramid.maps, heads.begin(), [&](const at::Tensor& map) {
    const at::Tensor hidden = run(network_.rpn.body, map).front();
    return plans_[network_.rpn.logits]->apply(hidden, output.weight, {output.bias}, 1).front();
  });
  return heads;
}

HeadOutput NetworkRunner::rpn_at_patches(const at::Tensor& patches, const Pyramid& pyramid,
                                         const at::Tensor& places, const LayerWeights& output) const {
  const Head& head = network_.rpn;
  at::Tensor hidden = patches;
  auto plan = patch_plans_.begin();
  for (const Node& node : head.body.nodes) {
    const LayerWeights& weights = weights_[node.layer];
    const Epilogue epilogue{.bias = weights.bias, .relu = node.activation == Activation::kRelu};
    hidden = (*plan++)->apply(hidden, weights.weight, epilogue, 1).front();
    // On a whole map, the next convolution would find its padding there.
    if (hidden.size(2) > 1)
      hidden = hidden.mul(cells_on_map(pyramid, places, static_cast<int>(hidden.size(2))));
  }
  return {as_rows((*plan)->apply(hidden, output.weight, {output.bias}, 1).front()), network_.columns(head),
          network_.boxes(head), kRpnCoder};
}

int NetworkRunner::rpn_patch_size() const {
  int size = 1;
  for (const Node& node : network_.rpn.body.nodes) size += network_.layers[node.layer].kernel - 1;
  return size;
}

HeadOutput NetworkRunner::box_head(const BoxStage& stage, const at::Tensor& pooled,
                                   const at::Tensor& counts) const {
  const Head& head = stage.head;
  const auto takes_statistics = [&](const Node& node) {
    return node.layer >= 0 && weights_[node.layer].running_mean.defined();
  };
  at::Tensor real_rows;
  if (std::ranges::any_of(head.body.nodes, takes_statistics))
    real_rows =
        at::arange(pooled.size(0) / counts.size(0), counts.options()).lt(counts.unsqueeze(1)).flatten();
  const at::Tensor hidden = run(head.body, pooled, {real_rows}).front();
  const LayerWeights output = output_layer(head);
  return {as_rows(plans_[head.logits]->apply(hidden, output.weight, {output.bias}, 1).front()),
          network_.columns(head), network_.boxes(head), stage.coder};
}

PixelStatistics pixel_statistics(const InputOptions& options) {
  PixelStatistics statistics{};
  std::ranges::copy(options.mean, statistics.mean.begin());
  std::ranges::copy(options.std, statistics.std.begin());
  return statistics;
}

}  // namespace frcnn
