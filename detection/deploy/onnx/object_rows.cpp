#include "detection/deploy/onnx/heads.h"

namespace frcnn {

// Where shapes may vary, the padding is left out, but for one row that keeps the list from being empty.
OnnxValue describe_detections(const OnnxPass& pass, const OnnxValue& boxes, const RoiAlignOptions& pooling,
                              const Ints& sides, const DescribeOnnxRows& describe) {
  const OnnxBoxes& all = pass.detections;
  const int count = pass.model.config.test.detections.max_detections;
  OnnxValue outputs;
  if (pass.input.fixed_canvas) {
    outputs = describe(add_pooling(pass, {boxes, all.scores}, pooling).pooled, all.groups, boxes);
  } else {
    Ints is_first(count);
    is_first.front() = 1;
    OnnxValue rows = (is_real(all.scores).cast(DType::kI64) + is_first).op("NonZero").squeeze(0);
    const OnnxRois rois = add_pooling(pass, {boxes.gather(rows), all.scores.gather(rows)}, pooling);
    if (!rois.order.empty()) rows = rows.gather(rois.order);
    const OnnxValue zeros =
        boxes.graph->floats({0}, {1}).op("Expand", {Ints{count, sides.at(0), sides.at(1)}});
    outputs = zeros.op("ScatterND",
                       {rows.unsqueeze(1), describe(rois.pooled, all.groups.gather(rows), rois.boxes)});
  }
  return is_real(all.scores).reshape({-1, 1, 1}).op("Where", {outputs, 0.0F});
}

}  // namespace frcnn
