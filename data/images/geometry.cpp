#include "data/images/geometry.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace frcnn {
namespace {

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

// In float, so that corners round as torchvision's do.
Box anchor_shape(float size, float ratio, bool rounded) {
  const float stretch = std::sqrt(ratio);
  float half_width = 1 / stretch * size / 2;
  float half_height = stretch * size / 2;
  if (rounded) {
    half_width = std::nearbyint(half_width);
    half_height = std::nearbyint(half_height);
  }
  return {-half_width, -half_height, half_width, half_height};
}

}  // namespace

ImageSize resized_size(ImageSize original, const InputOptions& options, double scale) {
  const double shorter = std::min(original.height, original.width);
  const double longer = std::max(original.height, original.width);
  const double factor = std::min(options.short_side / shorter, options.max_side / longer) * scale;
  const double offset = options.rounding == SizeRounding::kNearest ? 0.5 : 0;
  const auto side = [&](int length) {
    return std::max(1, static_cast<int>(std::floor(length * factor + offset)));
  };
  return {side(original.height), side(original.width)};
}

ImageSize canvas_size(ImageSize resized) {
  return {divide_up(resized.height, kCanvasMultiple) * kCanvasMultiple,
          divide_up(resized.width, kCanvasMultiple) * kCanvasMultiple};
}

Box rescale(const Box& box, ImageSize from, ImageSize to) {
  const float x = static_cast<float>(to.width) / static_cast<float>(from.width);
  const float y = static_cast<float>(to.height) / static_cast<float>(from.height);
  return {box.x1 * x, box.y1 * y, box.x2 * x, box.y2 * y};
}

AnchorGrid make_anchor_grid(ImageSize canvas, const AnchorOptions& options, MapLevels levels) {
  AnchorGrid grid{};
  grid.level_count = levels.count;
  for (int index = 0; index < grid.level_count; ++index) {
    AnchorLevel& level = grid.levels[index];
    const int stride = 1 << (levels.first + index);
    level.height = divide_up(canvas.height, stride);
    level.width = divide_up(canvas.width, stride);
    level.stride_y = options.rounded ? canvas.height / level.height : stride;
    level.stride_x = options.rounded ? canvas.width / level.width : stride;
    const size_t sizes = options.sizes.size() / grid.level_count;
    for (const double ratio : options.ratios) {
      for (const double size : std::span(options.sizes).subspan(index * sizes, sizes)) {
        level.shapes[level.shape_count++] =
            anchor_shape(static_cast<float>(size), static_cast<float>(ratio), options.rounded);
      }
    }
  }
  return grid;
}

}  // namespace frcnn
