#include "detection/network/network.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "common/error.h"

namespace frcnn {

int Layer::norm_groups() const { return std::gcd(out_channels, out_channels >= 64 ? 32 : 4); }

void Network::validate() const {
  for (const Node& node : rpn_body.nodes) {
    // In training the RPN sees patches only, which shrink to their centres.
    const Layer* layer = node.op == Op::kLayer ? &layers[node.layer] : nullptr;
    if (layer == nullptr || layer->stride != 1 || layer->kernel != 2 * layer->padding + 1 ||
        layer->groups != 1 || layer->norm_kind != Norm::kNone || node.residual >= 0 ||
        node.activation == Activation::kGelu) {
      throw RunError("the RPN's head can only be a chain of plain convolutions that keep a map's size");
    }
  }
}

int64_t most_images_in_a_pass(const Network& network, ImageSize canvas, int rois) {
  int64_t largest = 0;  // the elements that one image adds to a tensor
  const auto walk = [&](const Graph& graph, int64_t input_cells) {
    std::vector<int64_t> cells{input_cells};
    for (const Node& node : graph.nodes) {
      const int64_t before = cells[node.input];
      cells.push_back(before / 4);
      if (node.layer < 0) continue;
      const Layer& layer = network.layers[node.layer];
      const int shrinks = layer.linear ? layer.kernel : layer.stride;
      cells.back() = before / (shrinks * shrinks);
      largest = std::max({largest, before * layer.in_channels, cells.back() * layer.out_channels});
    }
  };
  walk(network.backbone, int64_t{canvas.height} * canvas.width);
  walk(network.rpn_body, int64_t{canvas.height} * canvas.width >> 2 * network.levels.first);
  for (const RoiGraph& graph : network.roi_graphs) {
    walk(graph, int64_t{rois} * graph.pooled_side * graph.pooled_side);
    largest = std::max(largest, rois * graph.widest_output);
  }
  return std::numeric_limits<int32_t>::max() / largest;
}

}  // namespace frcnn
