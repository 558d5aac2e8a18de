#include "data/dataset/classes.h"
#include "detection/deploy/onnx/heads.h"

namespace frcnn {

// This follows box voting, which also listens to the lower scores.
void set_detections(OnnxPass& pass, const OnnxBoxes& best) {
  pass.detections = best;
  if (!pass.min_score) return;
  const OnnxValue is_dropped = best.scores.op("Less", {static_cast<float>(*pass.min_score)});
  pass.detections = {is_dropped.unsqueeze(1).op("Where", {0.0F, best.boxes}),
                     is_dropped.op("Where", {kNoScore, best.scores}),
                     is_dropped.op("Where", {0, best.groups})};
}

void finish_boxes(OnnxPass& pass, const BoxHead& stage, const OnnxHead& head, const OnnxRois& rois) {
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
  pass.candidates = {rois.boxes, head.hidden, planes, scores};
  if (pass.model.config.model.rotated) return;

  const OnnxBoxes survivors = suppress(planes, scores,
                                       {.min_side = kMinDetectionSide,
                                        .min_score = options.min_score,
                                        .iou = options.nms_iou,
                                        .most_per_group = options.max_detections});
  const int count = options.max_detections;
  OnnxBoxes best = keep_best({survivors}, count, Padding::kToCount);
  if (options.voting_iou < 1) best.boxes = vote(best, planes, scores, options);
  if (test.nms_across_classes)
    best = keep_best({suppress_across_groups(best, options.nms_iou, count)}, count, Padding::kToCount);
  set_detections(pass, best);
}

void add_head(OnnxPass& pass, const BoxHead& box_head) {
  const OnnxRois rois = add_pooling(pass, pass.proposals, pass.model.config.model.pooling);
  const OnnxHead head =
      pass.layers.apply(pass.network.roi_graphs[box_head.graph()], box_head.predictor(), rois.pooled);
  finish_boxes(pass, box_head, head, rois);
}

}  // namespace frcnn
