#include <cmath>

#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

// int64 [R]: the index of the map that each box is pooled from.
OnnxValue assign_maps(const OnnxValue& boxes, int first_level, int map_count) {
  constexpr float kUnit = 64;  // pixels, which keeps areas within the range of fp16
  const OnnxValue sides = (boxes.slice(1, 2, 4) - boxes.slice(1, 0, 2)) / kUnit;
  const OnnxValue areas = sides.slice(1, 0, 1) * sides.slice(1, 1, 2);
  std::vector<float> least_areas;
  for (int level = first_level + 1; level < first_level + map_count; ++level) {
    const double side = kCanonicalSize / kUnit * std::exp2(level - kCanonicalLevel - double{kLevelEpsilon});
    least_areas.push_back(static_cast<float>(side * side));
  }
  return areas.op("GreaterOrEqual", {boxes.graph->floats(least_areas, {1, map_count - 1})})
      .cast(DType::kI64)
      .sum(1);
}

OnnxValue pool_map(const OnnxValue& map, int level, int image, const OnnxValue& boxes,
                   const RoiAlignOptions& options) {
  const OnnxValue images = map.graph->ints({image}).op("Expand", {boxes.op("Shape").slice(0, 0, 1)});
  if (options.mode == PoolMode::kMax) {
    return map.op("MaxRoiPool", {concat({images.cast(DType::kF32).unsqueeze(1), boxes}, 1)},
                  {{"pooled_shape", Ints(2, options.size)}, {"spatial_scale", std::ldexp(1.0F, -level)}});
  }
  return map.op("RoiAlign", {boxes, images},
                {{"mode", "avg"},
                 {"output_height", options.size},
                 {"output_width", options.size},
                 {"sampling_ratio", options.sampling_ratio},
                 {"spatial_scale", std::ldexp(1.0F, -level)},
                 {"coordinate_transformation_mode", options.aligned ? "half_pixel" : "output_half_pixel"}});
}

}  // namespace

OnnxValue widened(const OnnxValue& boxes, float margin) {
  if (margin == 0) return boxes;
  return boxes + (boxes - boxes.gather(Ints{2, 3, 0, 1}, 1)) * margin;
}

OnnxRois add_pooling(const OnnxPass& pass, const OnnxBoxes& list, const RoiAlignOptions& options) {
  const OnnxValue wide = widened(list.boxes, options.margin);
  const int first_level = pass.network.levels.first;
  const int map_count = pass.network.levels.pooled;
  const auto pool = [&](int index, const OnnxValue& boxes) {
    return pool_map(pass.maps.at(index), first_level + index, pass.image, boxes, options);
  };
  if (map_count == 1) return {list.boxes, list.scores, pool(0, wide)};
  const OnnxValue assigned = assign_maps(wide, first_level, map_count);
  const auto belongs_to = [&](int index) { return assigned.op("Equal", {index}); };
  if (pass.input.fixed_canvas) {
    // Every map sees every box. Those of other maps shrink to nothing first, which makes them cheap. Some
    // runtimes pool NaN from such a box, so the results are selected, and not masked and summed.
    OnnxValue merged;
    for (int index = 0; index < map_count; ++index) {
      const OnnxValue here = belongs_to(index).unsqueeze(1);
      const OnnxValue all = pool(index, here.op("Where", {wide, 0.0F}));
      merged = index == 0 ? all : here.reshape({-1, 1, 1, 1}).op("Where", {all, merged});
    }
    return {list.boxes, list.scores, merged};
  }
  std::vector<OnnxValue> rows;
  std::vector<OnnxValue> pooled;
  for (int index = 0; index < map_count; ++index) {
    rows.push_back(belongs_to(index).op("NonZero").squeeze(0));
    pooled.push_back(pool(index, wide.gather(rows.back())));
  }
  // Reordering the boxes is far cheaper than restoring the order of their features.
  const OnnxValue order = concat(rows, 0);
  return {list.boxes.gather(order), list.scores.gather(order), concat(pooled, 0), order};
}

}  // namespace frcnn
