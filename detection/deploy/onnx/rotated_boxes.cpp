#include "detection/deploy/onnx/rotated_boxes.h"

namespace frcnn {
namespace {

constexpr float kLeastDivisor = 1e-4F;
constexpr float kUnit = 64;  // pixels, which keeps areas within the range of fp16

// Each round settles the boxes whose betters are all settled (Zheng et al., 2021). Only a longer chain of
// boxes, of which each overlaps the next and has a higher score, could end differently than in greedy NMS.
constexpr int kNmsRounds = 32;

OnnxValue limited(const OnnxValue& value, float least = -1) { return minimum(maximum(value, least), 1.0F); }

// `part` over `whole`, where that lies between 0 and 1.
OnnxValue share(const OnnxValue& part, const OnnxValue& whole) {
  return limited(part / whole.op("Abs").op("Less", {kLeastDivisor}).op("Where", {kLeastDivisor, whole}), 0);
}

// As in ops/rotated_box.h.
OnnxValue area_beside_edge(const OnnxValue& x0, const OnnxValue& y0, const OnnxValue& x1,
                           const OnnxValue& y1) {
  const OnnxValue first_y = limited(y0), last_y = limited(y1), across = x1 - x0, down = y1 - y0;
  const OnnxValue from = x0 + across * share(first_y - y0, down), to = x0 + across * share(last_y - y0, down);
  const OnnxValue first_x = limited(from), last_x = limited(to);
  const OnnxValue halfway = share((first_x + last_x) * 0.5F - from, to - from);
  return (last_x + (first_x - last_x) * halfway) * (last_y - first_y);
}

OnnxValue pair_ious(const OnnxRotatedBoxes& a, const OnnxRotatedBoxes& b) {
  const OnnxValue unit = maximum(a.ux / kUnit * a.vy - a.uy / kUnit * a.vx, kLeastDivisor);
  const OnnxRotatedBoxes frame = a.each([&](const OnnxValue& value) { return value / kUnit / unit; });
  const auto along_u = [&](const OnnxValue& x, const OnnxValue& y) { return x * frame.vy - y * frame.vx; };
  const auto along_v = [&](const OnnxValue& x, const OnnxValue& y) { return y * frame.ux - x * frame.uy; };
  const OnnxValue right = b.x - a.x, lower = b.y - a.y, x = along_u(right, lower), y = along_v(right, lower);
  const OnnxValue ux = along_u(b.ux, b.uy), uy = along_v(b.ux, b.uy), vx = along_u(b.vx, b.vy),
                  vy = along_v(b.vx, b.vy);
  const std::vector<OnnxValue> xs{x - ux - vx, x + ux - vx, x + ux + vx, x - ux + vx};
  const std::vector<OnnxValue> ys{y - uy - vy, y + uy - vy, y + uy + vy, y - uy + vy};
  OnnxValue shared = area_beside_edge(xs[3], ys[3], xs[0], ys[0]);
  for (int edge = 0; edge < 3; ++edge)
    shared = shared + area_beside_edge(xs[edge], ys[edge], xs[edge + 1], ys[edge + 1]);
  shared = shared.op("Abs") * 0.25F;  // in areas of `a`
  return shared / maximum(ux * vy - uy * vx + 1.0F - shared, 1.0F);
}

// [n, n] bool: whether the boxes' bounds overlap along one axis.
OnnxValue are_near(const OnnxValue& centres, const OnnxValue& u, const OnnxValue& v) {
  const OnnxValue reach = u.op("Abs") + v.op("Abs");
  return (centres.unsqueeze(1) - centres).op("Abs").op("LessOrEqual", {reach.unsqueeze(1) + reach});
}

OnnxValue zeros_like(const OnnxValue& value) {
  return value.graph->floats({0}, {1}).op("Expand", {value.op("Shape")});
}

}  // namespace

OnnxValue add_rotated_ious(const OnnxRotatedBoxes& boxes, const OnnxValue& is_wanted, bool has_fixed_shapes) {
  const OnnxValue counts = is_wanted.op("And", {are_near(boxes.x, boxes.ux, boxes.vx)})
                               .op("And", {are_near(boxes.y, boxes.uy, boxes.vy)});
  if (has_fixed_shapes) {
    const OnnxRotatedBoxes as_rows = boxes.each([](const OnnxValue& value) { return value.unsqueeze(1); });
    return counts.op("Where", {pair_ious(as_rows, boxes), 0.0F});
  }
  const OnnxValue pairs = counts.op("NonZero");
  const auto side = [&](int index) {
    const OnnxValue rows = pairs.slice(0, index, index + 1).squeeze(0);
    return boxes.each([&](const OnnxValue& value) { return value.gather(rows); });
  };
  const OnnxRotatedBoxes first = side(0), second = side(1);
  return zeros_like(counts).op("ScatterND", {pairs.transpose({1, 0}), pair_ious(first, second)});
}

OnnxValue add_survivors(const OnnxValue& ious, float most_iou) {
  const OnnxValue ones = zeros_like(ious.slice(0, 0, 1)) + 1.0F;  // [1, n]
  const OnnxValue places = ones.cast(DType::kI64).op("CumSum", {ious.graph->ints({1}).squeeze(0)});
  const OnnxValue is_better = places.transpose({1, 0}).op("Less", {places});
  const OnnxValue suppresses = ious.op("Greater", {most_iou}).op("And", {is_better}).cast(DType::kF32);
  OnnxValue kept = ones;
  for (int round = 0; round < kNmsRounds; ++round) kept = relu(ones - kept.op("MatMul", {suppresses}));
  return kept.squeeze(0).op("Greater", {0.5F});
}

}  // namespace frcnn
