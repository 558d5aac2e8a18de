#include "detection/heads/keypoint_peaks.h"

#include <algorithm>
#include <numeric>

#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

OnnxValue numbers(OnnxGraph& graph, int first, int end) {
  std::vector<float> values(end - first);
  std::iota(values.begin(), values.end(), static_cast<float>(first));
  return graph.floats(values, {end - first});
}

OnnxValue mean_around_peaks(const KeypointHead& head, const OnnxValue& logits) {
  const int side = head.side();
  const OnnxValue cells = numbers(*logits.graph, 0, side);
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

// As its namesake in detection/heads/.
class PixelAxis {
 public:
  PixelAxis(const PixelSearch& search, const OnnxValue& boxes, int axis)
      : search_(search),
        graph_(*boxes.graph),
        length_((boxes.slice(1, axis + 2, axis + 3) - boxes.slice(1, axis, axis + 1)).reshape({-1, 1, 1, 1})),
        pixels_(maximum(length_, 1.0F).op("Ceil")) {}

  OnnxValue grid() const { return pixel_of(numbers(graph_, 0, search_.grid)); }
  OnnxValue outside() const {
    return grid().op("Less", {pixels_}).op("Where", {0.0F, PixelSearch::kOutside});
  }

  OnnxValue window(const OnnxValue& points) const {
    const OnnxValue offsets = numbers(graph_, -search_.reach, search_.reach + 1);
    return minimum(relu(pixel_of(points.cast(DType::kF32)) + offsets), pixels_ - 1.0F);
  }

  OnnxValue weights(const OnnxValue& pixels) const {
    const OnnxValue cells = numbers(graph_, -PixelSearch::kBorder, search_.side + PixelSearch::kBorder);
    const OnnxValue distance =
        (((pixels + 0.5F) * static_cast<float>(search_.side) / pixels_ - 0.5F).unsqueeze(4) - cells)
            .op("Abs");
    const OnnxValue near = minimum(distance, 1.0F), far = distance.op("Clip", {1.0F, 2.0F}) - 2.0F;
    return (near * 1.25F - 2.25F) * near * near + 1.0F - far * far * (far + 1.0F) * 0.75F;
  }

  OnnxValue share_of(const OnnxValue& pixel) const {
    return (pixel + 0.5F) / pixels_ / length_.op("Clip", {kMinDetectionSide, 1.0F});
  }

 private:
  OnnxValue pixel_of(const OnnxValue& points) const {
    return (points * maximum((pixels_ - 1.0F) / static_cast<float>(search_.grid - 1), 1.0F) + 0.5F)
        .op("Floor");
  }

  PixelSearch search_;
  OnnxGraph& graph_;
  OnnxValue length_;
  OnnxValue pixels_;
};

OnnxValue search_highest_pixels(const PixelSearch& search, int points, const OnnxValue& logits,
                                const OnnxValue& boxes) {
  const int side = search.side, grid = search.grid, window = search.window();
  const PixelAxis x(search, boxes, 0), y(search, boxes, 1);
  Ints cells;
  for (int cell = -PixelSearch::kBorder; cell < side + PixelSearch::kBorder; ++cell)
    cells.push_back(std::clamp(cell, 0, side - 1));
  const OnnxValue maps = logits.reshape({-1, points, 1, side, side}).gather(cells, 3).gather(cells, 4);
  const auto values_at = [&](const OnnxValue& columns, const OnnxValue& rows) {
    return y.weights(rows).op("MatMul", {maps}).op("MatMul", {x.weights(columns).transpose({0, 1, 2, 4, 3})});
  };
  const auto flat = [&](const OnnxValue& values) { return values.reshape({0, points, -1}); };
  const auto top = [&](const OnnxValue& values, int count) {
    return logits.graph->add_node("TopK", {flat(values), count}, {{"axis", 2}}, 2);
  };
  const OnnxValue coarse =
      values_at(x.grid(), y.grid()) + x.outside().unsqueeze(3) + y.outside().unsqueeze(4);
  const OnnxValue places = top(coarse, PixelSearch::kWindows).back().unsqueeze(3), lines = places / grid;
  const OnnxValue columns = x.window(places - lines * grid), rows = y.window(lines);
  const std::vector<OnnxValue> best = top(values_at(columns, rows), 1);
  const OnnxValue row = best.back() / window, column = row / window * window + best.back() - row * window;
  const auto at = [&](const OnnxValue& values, const OnnxValue& index) {
    return flat(values).op("GatherElements", {index}, {{"axis", 2}});
  };
  const OnnxValue sums = (logits - best.front()).op("Exp").sum(2, /*keeps_axis=*/true);
  return concat(
      {at(x.share_of(columns), column), at(y.share_of(rows), row), maximum(sums, 1.0F).op("Reciprocal")}, 2);
}

}  // namespace

OnnxValue find_peaks(const KeypointHead& head, const Config& config, const OnnxValue& logits,
                     const OnnxValue& boxes) {
  if (config.test.keypoint_decoding == KeypointDecoding::kMean) return mean_around_peaks(head, logits);
  return search_highest_pixels(PixelSearch(head, config.input), head.points(), logits, boxes);
}

}  // namespace frcnn
