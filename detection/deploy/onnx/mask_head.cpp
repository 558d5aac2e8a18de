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

// The padding is left out, but for one row that keeps the list from being empty.
OnnxValue add_masks_of_real_rows(const OnnxPass& pass, const MaskHead& head) {
  const OnnxBoxes& all = pass.detections;
  OnnxGraph& graph = *all.boxes.graph;
  const int count = pass.model.config.test.detections.max_detections;
  Ints is_first(count);
  is_first.front() = 1;
  OnnxValue rows = (is_real(all.scores).cast(DType::kI64) + is_first).op("NonZero").squeeze(0);
  const OnnxRois rois = add_pooling(pass, {all.boxes.gather(rows), all.scores.gather(rows)}, head.pooling());
  if (!rois.order.empty()) rows = rows.gather(rois.order);
  const OnnxValue zeros = graph.floats({0}, {1}).op("Expand", {Ints{count, head.side(), head.side()}});
  return zeros.op("ScatterND",
                  {rows.unsqueeze(1), add_probabilities(pass, head, rois.pooled, all.groups.gather(rows))});
}

}  // namespace

void add_head(OnnxPass& pass, const MaskHead& mask_head) {
  const OnnxBoxes& found = pass.detections;
  const OnnxValue masks =
      pass.input.fixed_canvas
          ? add_probabilities(pass, mask_head, add_pooling(pass, found, mask_head.pooling()).pooled,
                              found.groups)
          : add_masks_of_real_rows(pass, mask_head);
  pass.masks = is_real(found.scores).reshape({-1, 1, 1}).op("Where", {masks, 0.0F});
}

}  // namespace frcnn
