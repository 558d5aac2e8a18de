#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

// [R, M, M], with the last layer's weights of each ROI's label alone.
OnnxValue add_probabilities(const OnnxPass& pass, const MaskHead& head, const OnnxValue& pooled,
                            const OnnxValue& labels) {
  const Network& network = pass.network;
  const OnnxValue features = pass.layers.apply(network.roi_graphs[head.graph()], pooled).front();
  const OnnxValue hidden = relu(pass.layers.apply(network.layers[head.upsampling_layer()], features));
  const Layer& last = network.layers[head.logits_layer()];
  const auto of_label = [&](size_t parameter, int width) {
    const OnnxValue table =
        std::get<OnnxValue>(pass.layers.parameters(last).at(parameter)).reshape({-1, 1, width});
    return (head.shares_weights() ? table + table.slice(0, 0, 1) : table).gather(labels + 1);
  };
  const OnnxValue cells = hidden.reshape({-1, last.in_channels, head.output_width()});
  const OnnxValue logits = of_label(0, last.in_channels).op("MatMul", {cells}) + of_label(1, 1);
  return logits.op("Sigmoid").reshape({-1, head.side(), head.side()});
}

}  // namespace

void add_head(OnnxPass& pass, const MaskHead& mask_head) {
  pass.masks =
      describe_detections(pass, pass.detections.boxes, mask_head.pooling(), Ints(2, mask_head.side()),
                          [&](const OnnxValue& pooled, const OnnxValue& labels, const OnnxValue& /*boxes*/) {
                            return add_probabilities(pass, mask_head, pooled, labels);
                          });
}

}  // namespace frcnn
