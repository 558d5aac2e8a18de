#include "detection/deploy/onnx/stages.h"

#include <algorithm>
#include <cmath>

#include "data/dataset/classes.h"

namespace frcnn {
namespace {

// [R, 4] as planes of one group.
OnnxValue as_planes(OnnxGraph& graph, const OnnxValue& rows) {
  return graph.unsqueeze(graph.transpose(rows, {1, 0}), 1);
}

// The anchors `indices` of a level as planes of one group, in the order of AnchorLevel::at.
OnnxValue anchor_planes(OnnxGraph& graph, const OnnxValue& indices, const AnchorLevel& anchors, int stride,
                        const OnnxInput& input, bool rounded) {
  const OnnxValue map_size = divide_up(graph, input.canvas_size, stride);
  const OnnxValue strides =
      rounded ? graph.op("Div", {input.canvas_size, map_size}) : graph.ints({stride, stride});
  const auto divide = [&](const OnnxValue& value, const OnnxValue& divisor) {
    const OnnxValue quotient = graph.op("Div", {value, divisor});
    return std::pair(quotient, graph.op("Sub", {value, graph.op("Mul", {quotient, divisor})}));
  };
  const auto [cell, shape] = divide(indices, graph.ints({anchors.shape_count}));
  const auto [y, x] = divide(cell, graph.slice(map_size, 0, 1, 2));
  const OnnxValue cells = graph.cast(graph.reshape(graph.concat({x, y, x, y}, 0), {4, -1}), DType::kF32);
  const OnnxValue shifts = graph.op("Mul", {cells, graph.unsqueeze(as_corners(graph, strides), 1)});

  std::vector<float> corners;
  for (const Box& box : std::span(anchors.shapes, anchors.shape_count)) {
    corners.insert(corners.end(), {box.x1, box.y1, box.x2, box.y2});
  }
  const OnnxValue shapes = graph.gather(graph.floats(corners, {anchors.shape_count, 4}), shape);
  return graph.unsqueeze(graph.op("Add", {graph.transpose(shapes, {1, 0}), shifts}), 1);
}

// int64 [R]: the index of the map that each box is pooled from.
OnnxValue assign_maps(OnnxGraph& graph, const OnnxValue& boxes, int first_level, int map_count) {
  constexpr float kUnit = 64;  // pixels, which keeps areas within the range of fp16
  const OnnxValue sides = graph.op(
      "Div",
      {graph.op("Sub", {graph.slice(boxes, 1, 2, 4), graph.slice(boxes, 1, 0, 2)}), graph.scalar(kUnit)});
  const OnnxValue areas = graph.op("Mul", {graph.slice(sides, 1, 0, 1), graph.slice(sides, 1, 1, 2)});
  std::vector<float> least_areas;
  for (int level = first_level + 1; level < first_level + map_count; ++level) {
    const double side = kCanonicalSize / kUnit * std::exp2(level - kCanonicalLevel - double{kLevelEpsilon});
    least_areas.push_back(static_cast<float>(side * side));
  }
  const OnnxValue reached =
      graph.op("GreaterOrEqual", {areas, graph.floats(least_areas, {1, map_count - 1})});
  return graph.op("ReduceSum", {graph.cast(reached, DType::kI64), graph.ints({1})}, {{"keepdims", 0}});
}

OnnxValue pool_map(OnnxGraph& graph, const OnnxValue& map, int level, int image, const OnnxValue& boxes,
                   const RoiAlignOptions& options) {
  const OnnxValue images =
      graph.op("Expand", {graph.ints({image}), graph.slice(graph.op("Shape", {boxes}), 0, 0, 1)});
  if (options.mode == PoolMode::kMax) {
    const OnnxValue rois = graph.concat({graph.unsqueeze(graph.cast(images, DType::kF32), 1), boxes}, 1);
    return graph.op(
        "MaxRoiPool", {map, rois},
        {{"pooled_shape", OnnxGraph::Ints(2, options.size)}, {"spatial_scale", std::ldexp(1.0F, -level)}});
  }
  return graph.op("RoiAlign", {map, boxes, images},
                  {{"mode", "avg"},
                   {"output_height", options.size},
                   {"output_width", options.size},
                   {"sampling_ratio", options.sampling_ratio},
                   {"spatial_scale", std::ldexp(1.0F, -level)},
                   {"coordinate_transformation_mode", options.aligned ? "half_pixel" : "output_half_pixel"}});
}

}  // namespace

OnnxBoxes add_proposals(OnnxGraph& graph, const std::vector<OnnxHead>& heads, const OnnxInput& input,
                        const Config& config) {
  const ProposalOptions& options = config.test.proposals;
  // The anchors' shapes are the same on every canvas.
  const AnchorGrid grid = make_anchor_grid(input.fixed_canvas.value_or(canvas_size({1, 1})),
                                           config.model.anchors, config.model.levels());
  std::vector<OnnxBoxes> survivors;
  for (int index = 0; index < grid.level_count; ++index) {
    const AnchorLevel& level = grid.levels[index];
    const OnnxValue logits = graph.reshape(graph.transpose(heads.at(index).logits, {0, 2, 3, 1}), {-1});
    const OnnxValue deltas = graph.reshape(graph.transpose(heads.at(index).deltas, {0, 2, 3, 1}), {-1, 4});
    const OnnxRanking best =
        top_k(graph, logits,
              input.fixed_canvas ? graph.ints({std::min(options.top_per_level, level.count())})
                                 : at_most(graph, options.top_per_level, logits));
    const int stride = 1 << (config.model.levels().first + index);
    const OnnxValue anchors =
        anchor_planes(graph, best.indices, level, stride, input, config.model.anchors.rounded);
    const OnnxValue best_deltas = as_planes(graph, graph.gather(deltas, best.indices));
    const OnnxValue planes = decode_planes(graph, best_deltas, anchors, kRpnCoder, input.resized_size);
    survivors.push_back(suppress(graph, planes, graph.unsqueeze(best.scores, 0),
                                 {.min_side = kMinProposalSide,
                                  .iou = options.nms_iou,
                                  .most_per_group = std::min(options.count, options.top_per_level)}));
  }
  return keep_best(graph, survivors, options.count,
                   input.fixed_canvas ? Padding::kToCount : Padding::kOneRow);
}

OnnxRois add_pooling(OnnxGraph& graph, const std::vector<OnnxValue>& maps, int image,
                     const OnnxBoxes& proposals, const OnnxInput& input, const ModelOptions& options) {
  const int first_level = options.levels().first;
  const int map_count = options.levels().pooled;
  const auto pool = [&](int index, const OnnxValue& boxes) {
    return pool_map(graph, maps.at(index), first_level + index, image, boxes, options.pooling);
  };
  if (map_count == 1) return {proposals.boxes, proposals.scores, pool(0, proposals.boxes)};
  const OnnxValue assigned = assign_maps(graph, proposals.boxes, first_level, map_count);
  const auto belongs_to = [&](int index) { return graph.op("Equal", {assigned, graph.ints({index})}); };
  if (input.fixed_canvas) {
    // Every map sees every box. Those of other maps shrink to nothing first, which makes them cheap. Some
    // runtimes pool NaN from such a box, so the results are selected, and not masked and summed.
    OnnxValue merged;
    for (int index = 0; index < map_count; ++index) {
      const OnnxValue here = graph.unsqueeze(belongs_to(index), 1);
      const OnnxValue all = pool(index, graph.op("Where", {here, proposals.boxes, graph.scalar(0)}));
      merged = index == 0 ? all : graph.op("Where", {graph.reshape(here, {-1, 1, 1, 1}), all, merged});
    }
    return {proposals.boxes, proposals.scores, merged};
  }
  std::vector<OnnxValue> rows;
  std::vector<OnnxValue> pooled;
  for (int index = 0; index < map_count; ++index) {
    rows.push_back(graph.squeeze(graph.op("NonZero", {belongs_to(index)}), 0));
    pooled.push_back(pool(index, graph.gather(proposals.boxes, rows.back())));
  }
  // Reordering the boxes is far cheaper than restoring the order of their features.
  const OnnxValue order = graph.concat(rows, 0);
  return {graph.gather(proposals.boxes, order), graph.gather(proposals.scores, order),
          graph.concat(pooled, 0), order};
}

OnnxBoxes add_moved_boxes(OnnxGraph& graph, const OnnxHead& head, const OnnxRois& rois,
                          const OnnxInput& input, CoderWeights coder) {
  const OnnxValue planes = decode_planes(graph, as_planes(graph, head.deltas), as_planes(graph, rois.boxes),
                                         coder, input.resized_size);
  return {graph.transpose(graph.squeeze(planes, 1), {1, 0}), rois.scores};
}

OnnxBoxes add_detections(OnnxGraph& graph, const OnnxHead& head, const OnnxRois& rois, const OnnxInput& input,
                         const Network& network, const Model& model) {
  const TestOptions& test = model.config.test;
  const DetectionOptions& options = test.detections;
  const BoxStage& stage = network.box_stages.back();
  const int columns = network.columns(stage.head);
  const OnnxValue rows = network.boxes(stage.head) == columns
                             ? head.deltas
                             : graph.op("Tile", {head.deltas, graph.ints({1, columns})});
  const OnnxValue chances = graph.transpose(graph.op("Softmax", {head.logits}, {{"axis", 1}}), {1, 0});
  OnnxValue scores = graph.op(
      "Where", {is_real(graph, rois.scores), graph.slice(chances, 0, 1, columns), graph.scalar(kNoScore)});
  if (!test.classes.empty()) {
    const std::vector<bool> chosen = chosen_classes(model.classes, test.classes);
    scores = graph.op("Mul", {scores, graph.floats({chosen.begin(), chosen.end()}, {columns - 1, 1})});
  }
  const OnnxValue deltas = graph.transpose(graph.reshape(rows, {-1, columns, 4}), {2, 1, 0});
  const OnnxValue planes = decode_planes(graph, graph.slice(deltas, 1, 1, columns),
                                         as_planes(graph, rois.boxes), stage.coder, input.resized_size);
  const OnnxBoxes survivors = suppress(graph, planes, scores,
                                       {.min_side = kMinDetectionSide,
                                        .min_score = options.min_score,
                                        .iou = options.nms_iou,
                                        .most_per_group = options.max_detections});
  const int count = options.max_detections;
  OnnxBoxes best = keep_best(graph, {survivors}, count, Padding::kToCount);
  if (options.voting_iou < 1) best.boxes = vote(graph, best, planes, scores, options);
  if (!test.nms_across_classes) return best;
  return keep_best(graph, {suppress_across_groups(graph, best, options.nms_iou, count)}, count,
                   Padding::kToCount);
}

}  // namespace frcnn
