#include <numeric>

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

// [R, P, 3]: x and y as shares of the heatmap, and the score.
OnnxValue find_peaks(const KeypointHead& head, const OnnxValue& logits) {
  const int side = head.side();
  std::vector<float> numbers(side);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  const OnnxValue cells = logits.graph->floats(numbers, {side});
  const OnnxValue peaks = logits.op("ArgMax", {}, {{"axis", 2}, {"keepdims", 1}}), row = peaks / side;
  const auto is_near = [&](const OnnxValue& peak) {
    return (cells - peak.cast(DType::kF32))
        .op("Abs")
        .op("LessOrEqual", {static_cast<float>(head.radius())})
        .cast(DType::kF32);
  };
  const OnnxValue near = logits.op("Softmax", {}, {{"axis", 2}}).reshape({-1, head.points(), side, side}) *
                         is_near(row).unsqueeze(3) * is_near(peaks - row * side).unsqueeze(2);
  const OnnxValue by_column = near.sum(2), by_row = near.sum(3), scores = by_row.sum(2, /*keeps_axis=*/true);
  const OnnxValue centres = (cells + 0.5F) / static_cast<float>(side);
  const auto mean = [&](const OnnxValue& shares) {
    return (shares * centres).sum(2, /*keeps_axis=*/true) / scores;
  };
  return concat({mean(by_column), mean(by_row), minimum(scores, 1.0F)}, 2);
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
  const OnnxValue& boxes = pass.detections.boxes;
  const OnnxValue reach = (boxes.slice(1, 2, 4) - boxes.slice(1, 0, 2)) * head.margin();
  const OnnxValue first = boxes.slice(1, 0, 2) - reach, last = boxes.slice(1, 2, 4) + reach;
  const OnnxValue peaks =
      describe_detections(pass, concat({first, last}, 1), head.pooling(), {head.points(), 3},
                          [&](const OnnxValue& pooled, const OnnxValue& /*labels*/) {
                            return find_peaks(head, add_heatmaps(pass, head, pooled));
                          });
  const OnnxValue places = peaks.slice(2, 0, 2) * (last - first).unsqueeze(1) + first.unsqueeze(1);
  pass.keypoints = concat({places, peaks.slice(2, 2, 3)}, 2) *
                   points_by_class(pass, head.points()).gather(pass.detections.groups);
}

}  // namespace frcnn
