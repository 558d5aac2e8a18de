#include <algorithm>

#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

// The anchors `indices` of a level as planes of one group, in the order of AnchorLevel::at.
OnnxValue anchor_planes(const OnnxValue& indices, const AnchorLevel& anchors, int stride,
                        const OnnxInput& input, bool rounded) {
  OnnxGraph& graph = *indices.graph;
  const OnnxValue map_size = divide_up(input.canvas_size, stride);
  const OnnxValue strides = rounded ? input.canvas_size / map_size : graph.ints({stride, stride});
  const OnnxValue width = map_size.slice(0, 1, 2);
  const OnnxValue cell = indices / anchors.shape_count, y = cell / width, x = cell - y * width;
  const OnnxValue shifts =
      concat({x, y, x, y}, 0).reshape({4, -1}).cast(DType::kF32) * as_corners(strides).unsqueeze(1);

  std::vector<float> corners;
  for (const Box& box : std::span(anchors.shapes, anchors.shape_count))
    corners.insert(corners.end(), {box.x1, box.y1, box.x2, box.y2});
  const OnnxValue shapes =
      graph.floats(corners, {anchors.shape_count, 4}).gather(indices - cell * anchors.shape_count);
  return (shapes.transpose({1, 0}) + shifts).unsqueeze(1);
}

}  // namespace

OnnxBoxes add_proposals(const OnnxPass& pass, const std::vector<OnnxHead>& heads) {
  const OnnxInput& input = pass.input;
  const Config& config = pass.model.config;
  const ProposalOptions& options = config.test.proposals;
  // The anchors' shapes are the same on every canvas.
  const AnchorGrid grid = make_anchor_grid(input.fixed_canvas.value_or(canvas_size({1, 1})),
                                           config.model.anchors, config.model.levels());
  std::vector<OnnxBoxes> survivors;
  for (int index = 0; index < grid.level_count; ++index) {
    const AnchorLevel& level = grid.levels[index];
    const OnnxValue logits = heads.at(index).logits.transpose({0, 2, 3, 1}).reshape({-1});
    const OnnxValue deltas = heads.at(index).deltas.transpose({0, 2, 3, 1}).reshape({-1, 4});
    const OnnxRanking best = input.fixed_canvas
                                 ? top_k(logits, std::min(options.top_per_level, level.count()), false)
                                 : top_k(logits, options.top_per_level, true);
    const int stride = 1 << (config.model.levels().first + index);
    const OnnxValue anchors = anchor_planes(best.indices, level, stride, input, config.model.anchors.rounded);
    const OnnxValue planes =
        decode_planes(as_planes(deltas.gather(best.indices)), anchors, kRpnCoder, input.resized_size);
    survivors.push_back(suppress(planes, best.scores.unsqueeze(0),
                                 {.min_side = kMinProposalSide,
                                  .iou = options.nms_iou,
                                  .most_per_group = std::min(options.count, options.top_per_level)}));
  }
  return keep_best(survivors, options.count, input.fixed_canvas ? Padding::kToCount : Padding::kOneRow);
}

}  // namespace frcnn
