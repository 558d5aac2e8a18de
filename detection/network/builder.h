#pragma once

#include "common/error.h"
#include "detection/network/network.h"

namespace frcnn {

struct GraphValue {
  int index = -1;
  int channels = 0;
  bool is_rows = false;  // It comes from a linear layer, and only a linear layer can read it.
};

constexpr Node kThenRelu{.activation = Activation::kRelu};

// Adds nodes to one graph, and their layers to the network's list.
class GraphBuilder {
 public:
  GraphBuilder(std::vector<Layer>& layers, Graph& graph, double norm_epsilon)
      : layers_(layers), graph_(graph), norm_epsilon_(norm_epsilon) {}

  // A layer without a node. Returns its index.
  int add(Layer layer, GraphValue input) {
    layer.in_channels = input.channels;
    if (layer.norm_kind != Norm::kLayer) layer.norm_epsilon = norm_epsilon_;
    layers_.push_back(std::move(layer));
    return last_layer();
  }

  // `node` says what follows the layer.
  GraphValue apply(const Layer& layer, GraphValue input, Node node = {}) {
    node.layer = add(layer, input);
    return {apply(node, {input.index, 0, input.is_rows && !layer.linear}).index, layer.out_channels,
            layer.linear};
  }

  GraphValue apply(Node node, GraphValue input) {
    if (input.is_rows) throw RunError("node {} needs maps, and follows a linear layer", graph_.nodes.size());
    node.input = input.index;
    graph_.nodes.push_back(node);
    return {static_cast<int>(graph_.nodes.size()), input.channels};
  }

  int last_layer() const { return static_cast<int>(layers_.size()) - 1; }
  void output(GraphValue value) { graph_.outputs.push_back(value.index); }

 private:
  std::vector<Layer>& layers_;
  Graph& graph_;
  double norm_epsilon_;
};

inline Layer linear_layer(const std::string& name, int channels, Init init, int input_side = 1) {
  return {.name = name,
          .out_channels = channels,
          .kernel = input_side,
          .has_bias = true,
          .linear = true,
          .init = init};
}

// A convolution of the pyramid or an ROI head. As in torchvision, it is PREFIX.0 and its norm PREFIX.1.
Layer head_convolution(const std::string& prefix, int kernel, Init init, const ModelOptions& options);

// From the maps of stride 4 to 32, those of stride 4 to 64.
std::vector<GraphValue> add_feature_pyramid(GraphBuilder& builder, const std::vector<GraphValue>& stages,
                                            const ModelOptions& options);

}  // namespace frcnn
