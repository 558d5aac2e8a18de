#include "data/check/box_shapes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/images/geometry.h"
#include "data/images/tiles.h"

namespace frcnn {
namespace {

// Of the anchors of one shape, the one nearest to a box's centre overlaps it most.
float best_anchor_iou(const Box& box, const AnchorGrid& grid) {
  const auto nearest = [](float centre, int stride, int cells) {
    return std::clamp(static_cast<int>(std::lround(centre / static_cast<float>(stride))), 0, cells - 1);
  };
  float best = 0;
  for (int index = 0; index < grid.level_count; ++index) {
    const AnchorLevel& level = grid.levels[index];
    const int y = nearest((box.y1 + box.y2) / 2, level.stride_y, level.height);
    const int x = nearest((box.x1 + box.x2) / 2, level.stride_x, level.width);
    for (int shape = 0; shape < level.shape_count; ++shape)
      best = std::max(best, iou(box, level.at(y, x, shape)));
  }
  return best;
}

Spread spread_of(std::vector<float> values) {
  std::ranges::sort(values);
  const auto at = [&](size_t percent) { return values[(values.size() - 1) * percent / 100]; };
  return {at(0), at(5), at(50), at(95), at(100)};
}

// From the median side of a box at the input's size and in the source. Tiles gain nothing by enlarging.
int suggest_tile(double side, double source_side, const InputOptions& input) {
  constexpr double kGoodSide = 32, kLeastGain = 1.5;
  const double scale = std::min(1.0, kGoodSide / source_side);
  if (side >= kTinySide || source_side * scale < kLeastGain * side) return 0;
  return std::max(1, static_cast<int>(std::lround(input.short_side / scale / kCanvasMultiple))) *
         kCanvasMultiple;
}

}  // namespace

BoxShapes measure_boxes(std::span<const Split> splits, const InputOptions& input,
                        const AnchorOptions& anchors, MapLevels levels) {
  BoxShapes shapes;
  std::vector<float> sides;
  std::vector<float> source_sides;
  std::vector<float> ratios;
  for (const Split& split : splits) {
    for (const ImageRecord& image : split.images) {
      const ImageSize tile = tile_size(image.size, input);
      ImageSize resized = resized_size(tile, input);
      resized = {static_cast<int>(int64_t{image.size.height} * resized.height / tile.height),
                 static_cast<int>(int64_t{image.size.width} * resized.width / tile.width)};
      const AnchorGrid grid = make_anchor_grid(canvas_size(resized), anchors, levels);
      for (const Object& object : image.objects) {
        const Box box = rescale(clip(object.box(), image.size), image.size, resized);
        if (object.ignored() || box.area() <= 0) continue;
        ++shapes.by_size[object.area < 32 * 32 ? 0 : (object.area < 96 * 96 ? 1 : 2)];
        sides.push_back(std::sqrt(box.area()));
        source_sides.push_back(std::sqrt(clip(object.box(), image.size).area()));
        ratios.push_back(box.height() / box.width());
        const float best = best_anchor_iou(box, grid);
        for (size_t step = 0; step < kCoverageIous.size(); ++step)
          shapes.coverage[step] += best >= kCoverageIous[step] ? 1 : 0;
      }
    }
  }
  shapes.count = sides.size();
  if (shapes.count == 0) return shapes;
  for (double& share : shapes.coverage) share /= static_cast<double>(shapes.count);
  shapes.side = spread_of(std::move(sides));
  shapes.suggested_tile = suggest_tile(shapes.side[2], spread_of(std::move(source_sides))[2], input);
  shapes.ratio = spread_of(std::move(ratios));
  return shapes;
}

// The finest map has a cell every 4 pixels. Smaller first anchors cost AP even on boxes of their size, and
// larger ones are better left to the next map.
AnchorOptions fit_anchors(AnchorOptions anchors, const Split& train, const InputOptions& input) {
  constexpr double kLeastFirst = 16, kMostFirst = 32;
  if (!std::exchange(anchors.fits_data, false)) return anchors;
  const Spread sides = measure_boxes({&train, 1}, input).side;
  const double first = std::clamp(sides[1], kLeastFirst, kMostFirst);
  const double last = std::max(16 * first, sides[4] / 2);  // A box may be twice its anchor.
  anchors.sizes.clear();
  for (int level = 0; level < 5; ++level)
    anchors.sizes.push_back(std::round(first * std::pow(last / first, level / 4.0)));
  return anchors;
}

}  // namespace frcnn
