#pragma once

#include "detection/config/network.h"
#include "detection/deploy/onnx/graph.h"
#include "detection/io/model_file.h"

namespace frcnn {

// Writes the dense layers as `describe_network` gives them, with batch norms folded in. A layer's weights are
// stored once, however often it is applied.
class OnnxLayers {
 public:
  OnnxLayers(OnnxGraph& graph, const Model& model, bool fp16_weights);

  std::vector<OnnxValue> backbone(const OnnxValue& images) { return apply(network_.backbone, images); }
  std::vector<OnnxValue> rpn_head(const OnnxValue& map) { return apply(network_.rpn_head, map); }
  std::vector<OnnxValue> box_head(const OnnxValue& pooled) { return apply(network_.box_head, pooled); }

 private:
  std::vector<OnnxValue> apply(const Graph& part, const OnnxValue& input);
  OnnxValue apply(const Node& node, const std::vector<OnnxValue>& values);
  OnnxValue apply(const Layer& layer, const OnnxValue& input);
  OnnxValue group_norm(const Layer& layer, const OnnxValue& input);
  const std::vector<OnnxValue>& parameters(const Layer& layer);  // the weight, and the bias if there is one
  OnnxValue store_weight(const HostTensor& weight, const std::string& name);

  OnnxGraph& graph_;
  const TensorMap& weights_;
  Network network_;
  bool fp16_weights_;
  std::map<std::string, std::vector<OnnxValue>> stored_;
};

}  // namespace frcnn
