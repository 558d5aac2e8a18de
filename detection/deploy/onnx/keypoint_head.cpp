#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

// [R, P, side * side]
OnnxValue add_heatmaps(const OnnxPass& pass, const KeypointHead& head, const OnnxValue& pooled) {
  const OnnxValue hidden = pass.layers.apply(pass.network.roi_graphs[head.graph()], pooled).front();
  return pass.layers.apply(pass.network.layers[head.heatmap_layer()], hidden)
      .op("Resize", {OnnxValue(), pooled.graph->floats({1, 1, 2, 2}, {4})},
          {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}})
      .reshape({-1, head.points(), int64_t{head.side()} * head.side()});
}

// [classes, P, 1]: 1 for the points that each class has.
OnnxValue points_by_class(const OnnxPass& pass, int points) {
  const Skeleton skeleton = pass.model.config.model.shapes().skeleton;
  std::vector<float> table(pass.model.classes.size() * points);
  for (size_t label = 0; label < pass.model.classes.size(); ++label) {
    for (const int point : skeleton.points_of(pass.model.classes[label].name))
      table[label * points + point] = 1;
  }
  return pass.detections.boxes.graph->floats(table, {std::ssize(pass.model.classes), points, 1});
}

}  // namespace

void add_head(OnnxPass& pass, const KeypointHead& head) {
  const OnnxValue boxes = widened(pass.detections.boxes, head.margin());
  const OnnxValue first = boxes.slice(1, 0, 2), last = boxes.slice(1, 2, 4);
  const OnnxValue peaks = describe_detections(
      pass, boxes, head.pooling(), {head.points(), 3},
      [&](const OnnxValue& pooled, const OnnxValue& /*labels*/, const OnnxValue& rois) {
        return find_peaks(head, pass.model.config, add_heatmaps(pass, head, pooled), rois);
      });
  const OnnxValue places = peaks.slice(2, 0, 2) * (last - first).unsqueeze(1) + first.unsqueeze(1);
  pass.keypoints = concat({places, peaks.slice(2, 2, 3)}, 2) *
                   points_by_class(pass, head.points()).gather(pass.detections.groups);
}

}  // namespace frcnn
