#include "detection/model/dense.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/upsample_nearest2d.h>

#include <algorithm>

#include "data/geometry.h"
#include "detection/model/fused_convolution.h"

namespace frcnn {
namespace {

constexpr double kBatchNormMomentum = 0.1;
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

// A view, for a channels-last tensor.
at::Tensor as_rows(const at::Tensor& tensor) {
  return tensor.dim() == 2 ? tensor : tensor.permute({0, 2, 3, 1}).flatten(1);
}

at::Tensor apply_live_norm(const at::Tensor& input, const LayerWeights& weights, double epsilon) {
  if (weights.running_mean.defined()) {
    return at::batch_norm(input, weights.norm_weight, weights.norm_bias, weights.running_mean,
                          weights.running_variance,
                          /*training=*/true, kBatchNormMomentum, epsilon, /*cudnn_enabled=*/true);
  }
  const at::ScalarType type = input.scalar_type();
  return at::group_norm(input, norm_groups(static_cast<int>(input.size(1))), weights.norm_weight.to(type),
                        weights.norm_bias.to(type), epsilon)
      .contiguous(kChannelsLast);
}

bool is_needed_after(const Graph& graph, int value, size_t node) {
  return std::ranges::count(graph.outputs, value) > 0 ||
         std::any_of(graph.nodes.begin() + static_cast<ptrdiff_t>(node) + 1, graph.nodes.end(),
                     [&](const Node& later) { return later.input == value || later.other == value; });
}

}  // namespace

at::Tensor DenseLayers::apply_layer(const Node& node, const at::Tensor& input, const at::Tensor& residual,
                                    Extent extent) const {
  const Layer& layer = network_.layers[node.layer];
  const LayerWeights& weights = weights_[node.layer];
  const ConvolutionShape shape{layer.stride, layer.kernel / 2, layer.groups};
  at::Tensor output;
  if (layer.linear || extent == Extent::kCentreOnly) {
    output = at::linear(as_rows(input), as_rows(weights.weight), weights.bias);
  } else if (node.relu && weights.bias.defined()) {
    return convolution_relu(input, weights.weight, weights.bias,
                            residual.defined() ? std::optional(residual) : std::nullopt, shape);
  } else {
    output = convolve(input, weights.weight, weights.bias, shape);
  }
  if (weights.norm_weight.defined()) output = apply_live_norm(output, weights, network_.norm_epsilon);
  if (residual.defined()) output.add_(residual);
  return node.relu ? output.relu_() : output;
}

std::vector<at::Tensor> DenseLayers::run(const Graph& graph, const at::Tensor& input, Extent extent,
                                         size_t node_count) const {
  std::vector<at::Tensor> values = {input};
  for (size_t index = 0; index < node_count; ++index) {
    const Node& node = graph.nodes[index];
    const at::Tensor first = values[node.input];
    const at::Tensor other = node.other < 0 ? at::Tensor() : values[node.other];
    switch (node.op) {
      case Op::kLayer:
        values.push_back(apply_layer(node, first, other, extent));
        break;
      case Op::kMaxPool:
        values.push_back(at::max_pool2d(first, {3, 3}, {2, 2}, {1, 1}));
        break;
      case Op::kUpsampleAdd:
        values.push_back(at::upsample_nearest2d(other, first.sizes().slice(2), 2.0, 2.0)
                             .contiguous(kChannelsLast)
                             .add_(first));
        break;
      case Op::kSubsample:
        values.push_back(at::max_pool2d(first, {1, 1}, {2, 2}));
        break;
    }
    for (const int used : {node.input, node.other}) {
      if (used >= 0 && !is_needed_after(graph, used, index)) values[used].reset();
    }
  }
  return values;
}

HeadOutput DenseLayers::run_head(const Graph& graph, const at::Tensor& input) const {
  const std::vector<at::Tensor> values = run(graph, input, Extent::kCentreOnly, graph.nodes.size());
  return {values[graph.outputs[0]], values[graph.outputs[1]]};
}

Pyramid DenseLayers::pyramid(const at::Tensor& images) const {
  const Graph& graph = network_.backbone;
  const std::vector<at::Tensor> values = run(graph, images, Extent::kEveryCell, graph.nodes.size());
  Pyramid pyramid{.first_level = kFirstLevel};
  for (const int output : graph.outputs) pyramid.maps.push_back(values[output]);
  return pyramid;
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
    heads.push_back(convolve(run(graph, map, Extent::kEveryCell, hidden).back(), weight, bias, {}));
  }
  return heads;
}

HeadOutput DenseLayers::rpn_at_patches(const at::Tensor& patches) const {
  return run_head(network_.rpn_head, patches);
}

int DenseLayers::rpn_patch_size() const {
  return network_.layers[network_.rpn_head.nodes.front().layer].kernel;
}

HeadOutput DenseLayers::box_head(const at::Tensor& pooled) const {
  return run_head(network_.box_head, pooled);
}

PixelStatistics pixel_statistics(const InputOptions& options) {
  PixelStatistics statistics{};
  std::ranges::copy(options.mean, statistics.mean.begin());
  std::ranges::copy(options.std, statistics.std.begin());
  return statistics;
}

}  // namespace frcnn
