#include <numbers>

#include "detection/config/limits.h"
#include "detection/deploy/onnx/heads.h"
#include "detection/deploy/onnx/rotated_boxes.h"

namespace frcnn {
namespace {

// A graph of fixed shapes computes the IoU of every pair of candidates, so it takes fewer.
constexpr int kFixedCandidates = 1000;

// A list of rotated boxes, best first.
struct Ranked : OnnxBoxes {
  OnnxValue moments;  // [n, kMomentCount]
};

// [R, kMomentCount]
OnnxValue decode_moments(const OnnxValue& deltas, const OnnxValue& rois) {
  const OnnxValue first = rois.slice(1, 0, 2), last = rois.slice(1, 2, 4);
  const OnnxValue sides = maximum(last - first, kMinDetectionSide);
  const OnnxValue shape = deltas.slice(1, 2, 5) / RotatedHead::kShapeWeight;
  return concat({deltas.slice(1, 0, 2) / RotatedHead::kCentreWeight * sides + (first + last) * 0.5F,
                 minimum(maximum(shape.slice(1, 0, 2), -kMaxLogScale), kMaxLogScale) + sides.op("Log"),
                 shape.slice(1, 2, 3), deltas.slice(1, 5, 7)},
                1);
}

OnnxValue arc_tangent(const OnnxValue& y, const OnnxValue& x) {
  constexpr float kPi = std::numbers::pi_v<float>, kLeast = 1e-4F;
  const OnnxValue across = x.op("Abs"), up = y.op("Abs");
  const OnnxValue flat = (minimum(across, up) / maximum(maximum(across, up), kLeast)).op("Atan");
  const auto mirrored = [](const OnnxValue& angle, const OnnxValue& where, float sum) {
    return where.op("Where", {angle * -1.0F + sum, angle});
  };
  const OnnxValue acute = mirrored(flat, across.op("Less", {up}), kPi / 2);
  return mirrored(mirrored(acute, x.op("Less", {0.0F}), kPi), y.op("Less", {0.0F}), 0);
}

// As in detection/heads/rotated_head.cpp.
OnnxRotatedBoxes rectangles_of(const OnnxValue& moments) {
  const auto part = [&](int index) { return moments.slice(1, index, index + 1).squeeze(1); };
  const OnnxValue log_ratio = part(2) - part(3), ratio = log_ratio.op("Exp");
  const OnnxValue spread = (ratio + ratio.op("Reciprocal")) * 0.5F;
  const OnnxValue a = log_ratio.op("Tanh"), b = part(4).op("Tanh") / spread;
  constexpr float kClear = RotatedHead::kClearElongation;
  const OnnxValue squareness = relu((a * a + b * b) * -1.0F + kClear * kClear) * 0.5F;
  const OnnxValue twice =
      arc_tangent(a * b * 2.0F + squareness * part(6), a * a - b * b + squareness * part(5)) * 0.5F;
  const OnnxValue elongation = a * twice.op("Cos") + b * twice.op("Sin");
  const OnnxValue scale = ((part(2) + part(3)) * 0.5F).op("Exp") * spread.op("Sqrt") * 0.5F;
  const auto half_side = [&](float sign) {
    return maximum(elongation * sign + 1.0F, RotatedHead::kLeastSquare).op("Sqrt") * scale;
  };
  const OnnxValue u = half_side(1), v = half_side(-1), cos = (twice * 0.5F).op("Cos"),
                  sin = (twice * 0.5F).op("Sin");
  return {part(0), part(1), u * cos, u * sin, v * sin * -1.0F, v * cos};
}

// The pairs of an ROI and a class that pass the limits on score and size. The list is never empty.
Ranked best_candidates(const OnnxPass& pass, const OnnxValue& outputs) {
  const auto& [rois, hidden, planes, probabilities] = pass.candidates;
  const OnnxValue moments = decode_moments(outputs, rois);
  const OnnxValue all_scores =
      probabilities * outputs.slice(1, kMomentCount, kMomentCount + 1).squeeze(1).op("Sigmoid");
  const TestOptions& test = pass.model.config.test;
  const OnnxValue sides = planes.slice(0, 2, 4) - planes.slice(0, 0, 2);
  const OnnxValue scores = minimum(sides.slice(0, 0, 1), sides.slice(0, 1, 2))
                               .op("GreaterOrEqual", {kMinDetectionSide})
                               .op("And", {all_scores.op("Greater", {test.detections.min_score})})
                               .op("Where", {all_scores, kNoScore})
                               .reshape({-1});
  const int64_t pairs = test.proposals.count * std::ssize(pass.model.classes);
  const int64_t most = std::min<int64_t>(pairs, std::max(kFixedCandidates, test.proposals.count));
  const OnnxValue count =
      pass.input.fixed_canvas
          ? scores.graph->ints({most})
          : minimum(maximum(is_real(scores).cast(DType::kI64).sum(0, true), 1), kMaxFixedCount);
  const OnnxRanking best = top_k(scores, count);
  const OnnxValue roi_count = rois.op("Shape").slice(0, 0, 1), labels = best.indices / roi_count;
  return {{planes.reshape({4, -1}).transpose({1, 0}).gather(best.indices), best.scores, labels},
          moments.gather(best.indices - labels * roi_count)};
}

// The best `count` of those that `is_kept`, and then padding. Also gives their rows in `list`.
Ranked keep(const Ranked& list, const OnnxValue& is_kept, int count, OnnxValue& rows) {
  OnnxGraph& graph = *list.boxes.graph;
  const OnnxValue padding = graph.floats(std::vector(count, kNoScore), {count});
  const OnnxRanking best =
      top_k(concat({is_kept.op("Where", {list.scores, kNoScore}), padding}, 0), count, false);
  rows = is_real(best.scores).op("Where", {best.indices, 0});
  return {{list.boxes.gather(rows), best.scores, list.groups.gather(rows)}, list.moments.gather(rows)};
}

// [D, 4, 2]
OnnxValue corners_of(const OnnxRotatedBoxes& boxes) {
  OnnxGraph& graph = *boxes.x.graph;
  const auto along = [&](const OnnxValue& centre, const OnnxValue& u, const OnnxValue& v) {
    return (centre.unsqueeze(1) + u.unsqueeze(1) * graph.floats({-1, 1, 1, -1}, {4}) +
            v.unsqueeze(1) * graph.floats({-1, -1, 1, 1}, {4}))
        .unsqueeze(2);
  };
  return concat({along(boxes.x, boxes.ux, boxes.vx), along(boxes.y, boxes.uy, boxes.vy)}, 2);
}

}  // namespace

void add_head(OnnxPass& pass, const RotatedHead& head) {
  const TestOptions& test = pass.model.config.test;
  const DetectionOptions& options = test.detections;
  const bool is_fixed = pass.input.fixed_canvas.has_value();
  const OnnxValue outputs =
      pass.layers.apply(pass.network.roi_graphs[head.graph()], pass.candidates.hidden).front();
  const Ranked all = best_candidates(pass, outputs);
  const OnnxValue is_same_class = all.groups.unsqueeze(1).op("Equal", {all.groups});
  const OnnxValue ious = add_rotated_ious(rectangles_of(all.moments), is_same_class, is_fixed);
  OnnxValue rows;
  Ranked best = keep(all, add_survivors(ious, options.nms_iou), options.max_detections, rows);
  if (options.voting_iou < 1) {
    const OnnxValue weights = shares_of_votes(
        relu(ious.gather(rows) - options.voting_iou) * relu(all.scores - options.min_score), 1);
    const auto voted = [&](const OnnxValue& own, const OnnxValue& votes) {
      return own + weights.op("MatMul", {votes}) - weights.sum(1, /*keeps_axis=*/true) * own;
    };
    best.boxes = voted(best.boxes, all.boxes);
    best.moments = voted(best.moments, all.moments);
  }
  if (test.nms_across_classes) {
    const OnnxValue across =
        add_rotated_ious(rectangles_of(best.moments), is_real(best.scores).unsqueeze(1), true);
    best = keep(best, add_survivors(across, options.nms_iou), options.max_detections, rows);
  }
  const OnnxValue is_there = is_real(best.scores);
  set_detections(pass, {is_there.unsqueeze(1).op("Where", {best.boxes, 0.0F}), best.scores,
                        is_there.op("Where", {best.groups, 0})});
  pass.corners = is_real(pass.detections.scores)
                     .reshape({-1, 1, 1})
                     .op("Where", {corners_of(rectangles_of(best.moments)), 0.0F});
}

}  // namespace frcnn
