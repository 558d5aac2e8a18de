#include "detection/deploy/onnx/boxes.h"

#include <algorithm>

#include "detection/deploy/onnx/input.h"

namespace frcnn {
namespace {

constexpr float kLeastDivisor = 1e-4F;

// The first two planes, and the last two: corners of boxes, or shifts and scales of deltas.
OnnxValue front_of(const OnnxValue& planes) { return planes.slice(0, 0, 2); }
OnnxValue back_of(const OnnxValue& planes) { return planes.slice(0, 2, 4); }
OnnxValue sides_of(const OnnxValue& planes) { return back_of(planes) - front_of(planes); }

// [n, 3]: the group, a zero and the row of each survivor. `boxes` is [G, R, 4] and `scores` [G, R].
OnnxValue survivors_of(const OnnxValue& boxes, const OnnxValue& scores, const Suppression& limits) {
  const auto limit = [&](float value) { return boxes.graph->floats({value}, {1}); };
  return boxes.op(
      "NonMaxSuppression",
      {scores.unsqueeze(1), limits.most_per_group, limit(limits.iou), limit(limits.min_score.value_or(0))},
      {{"center_point_box", 0}});
}

OnnxValue column_of(const OnnxValue& rows, int index) { return rows.slice(1, index, index + 1).squeeze(1); }

}  // namespace

OnnxValue decode_planes(const OnnxValue& deltas, const OnnxValue& references, CoderWeights weights,
                        const OnnxValue& image_size) {
  const OnnxValue sides = sides_of(references);
  const OnnxValue halves = sides * 0.5F;
  const OnnxValue centres = front_of(deltas) / weights.centre * sides + (front_of(references) + halves);
  const OnnxValue reach = minimum(back_of(deltas) / weights.size, kMaxLogScale).op("Exp") * halves;
  return minimum(relu(concat({centres - reach, centres + reach}, 0)),
                 as_corners(image_size).reshape({4, 1, 1}));
}

// NonMaxSuppression shares one set of boxes among its classes, so the groups are its batch instead.
OnnxBoxes suppress(const OnnxValue& planes, const OnnxValue& scores, const Suppression& limits) {
  const OnnxValue shorter = sides_of(planes).op("ReduceMin", {}, {{"axes", Ints{0}}, {"keepdims", 0}});
  // OpenCV takes no negative threshold. Unlike a sigmoid, this keeps large logits apart.
  const OnnxValue positive = limits.min_score ? scores : scores.op("Softsign") + 2.0F;
  const OnnxValue eligible =
      shorter.op("GreaterOrEqual", {limits.min_side}).op("Where", {positive, kNoScore});
  const OnnxValue boxes = planes.transpose({1, 2, 0});
  const OnnxValue kept = survivors_of(boxes, eligible, limits);
  const OnnxValue groups = column_of(kept, 0);
  const OnnxValue rows = groups * scores.op("Shape").slice(0, 1, 2) + column_of(kept, 2);
  return {boxes.reshape({-1, 4}).gather(rows), scores.reshape({-1}).gather(rows), groups};
}

OnnxBoxes suppress_across_groups(const OnnxBoxes& list, float iou, int length) {
  const OnnxValue rows = column_of(
      survivors_of(list.boxes.unsqueeze(0), list.scores.unsqueeze(0), {.iou = iou, .most_per_group = length}),
      2);
  return {list.boxes.gather(rows), list.scores.gather(rows), list.groups.gather(rows)};
}

// Box voting (Gidaris and Komodakis, 2015).
OnnxValue vote(const OnnxBoxes& list, const OnnxValue& planes, const OnnxValue& scores,
               const DetectionOptions& options) {
  const auto total = [](const OnnxValue& value) { return value.sum(2, /*keeps_axis=*/true); };
  const OnnxValue own = list.boxes.transpose({1, 0}).unsqueeze(2);  // [4, n, 1]
  const OnnxValue votes = planes.gather(list.groups, 1);            // [4, n, R]
  // In units of a pair's longer sides, no area is over 1.
  const OnnxValue own_sides = sides_of(own), their_sides = sides_of(votes);
  const OnnxValue units = maximum(maximum(own_sides, kLeastDivisor), their_sides);
  const auto area = [&](const OnnxValue& sides) {
    const OnnxValue scaled = sides / units;
    return scaled.slice(0, 0, 1) * scaled.slice(0, 1, 2);
  };
  const OnnxValue shared =
      area(relu(minimum(back_of(own), back_of(votes)) - maximum(front_of(own), front_of(votes))));
  const OnnxValue ious = shared / maximum(area(own_sides) + area(their_sides) - shared, kLeastDivisor);
  const OnnxValue weights =
      relu(ious - options.voting_iou) * relu(scores.gather(list.groups) - options.min_score);
  return list.boxes + total((votes - own) * shares_of_votes(weights, 2)).squeeze(2).transpose({1, 0});
}

// In two steps, so that weights under the least divisor still add up to 1.
OnnxValue shares_of_votes(const OnnxValue& weights, int axis) {
  const auto divided = [axis](const OnnxValue& values) {
    return values / maximum(values.sum(axis, /*keeps_axis=*/true), kLeastDivisor);
  };
  return divided(divided(weights));
}

OnnxBoxes keep_best(const std::vector<OnnxBoxes>& lists, int count, Padding padding) {
  OnnxGraph& graph = *lists.front().boxes.graph;
  const auto joined = [&](OnnxValue OnnxBoxes::* part, const OnnxValue& filler) {
    std::vector<OnnxValue> parts(lists.size() + 1, filler);
    std::ranges::transform(lists, parts.begin(), part);
    return concat(parts, 0);
  };
  const int rows = padding == Padding::kToCount ? count : 1;
  const OnnxValue scores = joined(&OnnxBoxes::scores, graph.floats(std::vector(rows, kNoScore), {rows}));
  const OnnxValue boxes = joined(&OnnxBoxes::boxes, graph.constant(zero_tensor(DType::kF32, {rows, 4})));
  const OnnxValue groups = joined(&OnnxBoxes::groups, graph.constant(zero_tensor(DType::kI64, {rows})));
  const OnnxRanking best = top_k(scores, count, padding == Padding::kOneRow);
  return {boxes.gather(best.indices), best.scores, groups.gather(best.indices)};
}

OnnxRanking top_k(const OnnxValue& scores, int count, bool may_be_shorter) {
  const OnnxValue most = scores.graph->ints({count});
  return top_k(scores, may_be_shorter ? minimum(most, scores.op("Shape")) : most);
}

OnnxRanking top_k(const OnnxValue& scores, const OnnxValue& count) {
  const std::vector<OnnxValue> outputs =
      scores.graph->add_node("TopK", {scores, count}, {{"axis", 0}, {"largest", 1}, {"sorted", 1}}, 2);
  return {outputs[0], outputs[1]};
}

}  // namespace frcnn
