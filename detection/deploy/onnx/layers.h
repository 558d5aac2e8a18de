#pragma once

#include "detection/deploy/onnx/graph.h"
#include "detection/network/folding.h"

namespace frcnn {

// A BoxPredictor's outputs.
struct OnnxHead {
  OnnxValue logits;
  OnnxValue deltas;
  OnnxValue hidden;  // what it reads
};

// Writes the dense layers, with batch norms folded in. A layer's weights are stored once, however often it is
// applied. Linear layers give [rows, channels].
class OnnxLayers {
 public:
  OnnxLayers(OnnxGraph& graph, const Network& network, const TensorMap& weights, bool fp16_weights)
      : graph_(graph), network_(network), weights_(weights), fp16_weights_(fp16_weights) {}

  std::vector<OnnxValue> apply(const Graph& part, const OnnxValue& input);
  OnnxHead apply(const Graph& body, BoxPredictor predictor, const OnnxValue& input);
  OnnxValue apply(const Layer& layer, const OnnxValue& input);
  const std::vector<OnnxOperand>& parameters(const Layer& layer);  // the weight, and the bias if there is one

 private:
  OnnxValue apply(const Node& node, const std::vector<OnnxValue>& values);
  OnnxValue norm(const Layer& layer, const OnnxValue& input);  // unless it is folded
  OnnxValue group_norm(const Layer& layer, const OnnxValue& input);
  OnnxValue store_weight(const HostTensor& weight, const std::string& name);

  OnnxGraph& graph_;
  const Network& network_;
  const TensorMap& weights_;
  bool fp16_weights_;
  std::map<std::string, std::vector<OnnxOperand>> stored_;
};

}  // namespace frcnn
