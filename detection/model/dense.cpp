#include "detection/model/dense.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/upsample_nearest2d.h>

#include <algorithm>
#include <span>

#include "detection/model/fused_convolution.h"
#include "detection/model/live_norm.h"

namespace frcnn {
namespace {

// A view, for a channels-last tensor.
at::Tensor as_rows(const at::Tensor& tensor) {
  return tensor.dim() == 2 ? tensor : tensor.permute({0, 2, 3, 1}).flatten(1);
}

// A value of a graph, which is freed with its last use.
struct Value {
  int uses_left = 0;
  std::vector<at::Tensor> names;

  at::Tensor use() {
    const at::Tensor tensor = names[--uses_left % names.size()];
    if (uses_left == 0) names.clear();
    return tensor;
  }
};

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

}  // namespace

std::vector<at::Tensor> DenseLayers::apply_layer(const Node& node, const at::Tensor& input,
                                                 const at::Tensor& other, int uses,
                                                 const Frame& frame) const {
  const Layer& layer = network_.layers[node.layer];
  const LayerWeights& weights = weights_[node.layer];
  if (layer.linear || (frame.is_patches && (input.dim() == 2 || input.size(2) == layer.kernel))) {
    const at::Tensor output = at::linear(as_rows(input), as_rows(weights.weight), weights.bias);
    return {node.relu ? output.relu_() : output};
  }
  Convolution convolution{
      input, weights.weight, {layer.stride, frame.is_patches ? 0 : layer.kernel / 2, layer.groups}};
  convolution = suited_to_device(convolution);
  const Epilogue epilogue{weights.bias, other, node.enlarges_other, node.relu};
  if (frame.is_patches) {
    // On a whole map, the next convolution would find its padding there.
    const at::Tensor output = fused_convolution(convolution, epilogue).front();
    const int64_t size = output.size(2);
    const int64_t margin = (frame.on_map.size(2) - size) / 2;
    return {output.mul(frame.on_map.narrow(2, margin, size).narrow(3, margin, size))};
  }
  if (!weights.norm_weight.defined()) return fused_convolution(convolution, epilogue, uses);

  const at::Tensor output =
      apply_live_norm(convolve(convolution), weights, network_.norm_epsilon, frame.real_rows);
  if (other.defined()) {
    output.add_(node.enlarges_other ? at::upsample_nearest2d(other, output.sizes().slice(2), 2.0, 2.0)
                                    : other);
  }
  return {node.relu ? output.relu_() : output};
}

std::vector<at::Tensor> DenseLayers::run(const Graph& graph, size_t node_count,
                                         const std::vector<int>& wanted, const at::Tensor& input,
                                         const Frame& frame) const {
  const std::span nodes(graph.nodes.data(), node_count);
  std::vector<Value> values(1 + node_count);
  for (const int index : wanted) ++values[index].uses_left;
  for (const Node& node : nodes) {
    ++values[node.input].uses_left;
    if (node.other >= 0) ++values[node.other].uses_left;
  }
  values[0].names = {input};
  for (size_t index = 0; index < node_count; ++index) {
    const Node& node = nodes[index];
    const at::Tensor first = values[node.input].use();
    Value& result = values[index + 1];
    switch (node.op) {
      case Op::kLayer:
        result.names = apply_layer(node, first, node.other < 0 ? at::Tensor() : values[node.other].use(),
                                   result.uses_left, frame);
        break;
      case Op::kMaxPool:
        result.names = {at::max_pool2d(first, {3, 3}, {2, 2}, {1, 1})};
        break;
      case Op::kSubsample:
        result.names = {at::max_pool2d(first, {1, 1}, {2, 2})};
        break;
      case Op::kAveragePool:
        result.names = {first.mean({2, 3})};
        break;
      case Op::kRepeat:
        result.names = {first.repeat({1, node.copies})};
        break;
    }
  }
  std::vector<at::Tensor> outputs(wanted.size());
  std::ranges::transform(wanted, outputs.begin(), [&](int index) { return values[index].use(); });
  return outputs;
}

HeadOutput DenseLayers::run_head(const Graph& graph, const at::Tensor& input, const Frame& frame) const {
  const std::vector<at::Tensor> outputs = run(graph, graph.nodes.size(), graph.outputs, input, frame);
  return {outputs[0], outputs[1]};
}

Pyramid DenseLayers::pyramid(const at::Tensor& images) const {
  const Graph& graph = network_.backbone;
  return {run(graph, graph.nodes.size(), graph.outputs, images, {}), network_.first_level,
          network_.pooled_levels};
}

std::vector<at::Tensor> DenseLayers::rpn_everywhere(const Pyramid& pyramid) const {
  const at::NoGradGuard no_gradients;
  // The last two nodes give the logits and the deltas. As one convolution they read the hidden map once, and
  // with a multiple of 8 channels it runs on tensor cores.
  const Graph& graph = network_.rpn_head;
  const size_t hidden = graph.nodes.size() - 2;
  const LayerWeights& logits = weights_[graph.nodes[hidden].layer];
  const LayerWeights& deltas = weights_[graph.nodes[hidden + 1].layer];
  const auto join = [](const at::Tensor& first, const at::Tensor& second) {
    std::vector<int64_t> filler = first.sizes().vec();
    filler[0] = -(first.size(0) + second.size(0)) & 7;
    return at::cat({first, second, first.new_zeros(filler)});
  };
  const at::Tensor weight = join(logits.weight, deltas.weight);
  const at::Tensor bias = join(logits.bias, deltas.bias);

  std::vector<at::Tensor> heads;
  heads.reserve(pyramid.maps.size());
  for (const at::Tensor& map : pyramid.maps) {
    const at::Tensor features = run(graph, hidden, {static_cast<int>(hidden)}, map, {}).front();
    heads.push_back(fused_convolution({features, weight}, {bias}).front());
  }
  return heads;
}

HeadOutput DenseLayers::rpn_at_patches(const at::Tensor& patches, const Pyramid& pyramid,
                                       const at::Tensor& places) const {
  Frame frame{.is_patches = true};
  if (rpn_patch_size() > 3) frame.on_map = cells_on_map(pyramid, places, rpn_patch_size());
  return run_head(network_.rpn_head, patches, frame);
}

int DenseLayers::rpn_patch_size() const {
  int size = 1;
  for (const Node& node : network_.rpn_head.nodes) size += network_.layers[node.layer].kernel - 1;
  return size;
}

HeadOutput DenseLayers::box_head(const at::Tensor& pooled, const at::Tensor& counts) const {
  Frame frame;
  if (std::ranges::any_of(network_.box_head.nodes, [&](const Node& node) {
        return node.layer >= 0 && weights_[node.layer].running_mean.defined();
      })) {
    frame.real_rows =
        at::arange(pooled.size(0) / counts.size(0), counts.options()).lt(counts.unsqueeze(1)).flatten();
  }
  return run_head(network_.box_head, pooled, frame);
}

PixelStatistics pixel_statistics(const InputOptions& options) {
  PixelStatistics statistics{};
  std::ranges::copy(options.mean, statistics.mean.begin());
  std::ranges::copy(options.std, statistics.std.begin());
  return statistics;
}

}  // namespace frcnn
