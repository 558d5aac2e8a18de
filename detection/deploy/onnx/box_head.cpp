#include "data/dataset/classes.h"
#include "detection/deploy/onnx/heads.h"

namespace frcnn {

OnnxBoxes add_detections(const OnnxPass& pass, const BoxHead& stage, const OnnxHead& head,
                         const OnnxRois& rois) {
  const TestOptions& test = pass.model.config.test;
  const DetectionOptions& options = test.detections;
  const int classes = pass.network.classes(stage.predictor());
  const bool has_box_per_class = pass.network.boxes(stage.predictor()) == classes;
  const OnnxValue rows = has_box_per_class ? head.deltas : head.deltas.op("Tile", {Ints{1, classes}});
  const OnnxValue probabilities = head.logits.op("Softmax", {}, {{"axis", 1}}).transpose({1, 0});
  OnnxValue scores = is_real(rois.scores).op("Where", {probabilities.slice(0, 1, classes), kNoScore});
  if (!test.classes.empty()) {
    const std::vector<bool> chosen = chosen_classes(pass.model.classes, test.classes);
    scores = scores * scores.graph->floats({chosen.begin(), chosen.end()}, {classes - 1, 1});
  }
  const OnnxValue deltas = rows.reshape({-1, classes, 4}).transpose({2, 1, 0}).slice(1, 1, classes);
  const OnnxValue planes =
      decode_planes(deltas, as_planes(rois.boxes), stage.coder(), pass.input.resized_size);
  const OnnxBoxes survivors = suppress(planes, scores,
                                       {.min_side = kMinDetectionSide,
                                        .min_score = options.min_score,
                                        .iou = options.nms_iou,
                                        .most_per_group = options.max_detections});
  const int count = options.max_detections;
  OnnxBoxes best = keep_best({survivors}, count, Padding::kToCount);
  if (options.voting_iou < 1) best.boxes = vote(best, planes, scores, options);
  if (!test.nms_across_classes) return best;
  return keep_best({suppress_across_groups(best, options.nms_iou, count)}, count, Padding::kToCount);
}

void add_head(OnnxPass& pass, const BoxHead& box_head) {
  const OnnxRois rois = add_pooling(pass, pass.proposals, pass.model.config.model.pooling);
  const OnnxHead head =
      pass.layers.apply(pass.network.roi_graphs[box_head.graph()], box_head.predictor(), rois.pooled);
  pass.detections = add_detections(pass, box_head, head, rois);
}

}  // namespace frcnn
