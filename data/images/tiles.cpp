#include "data/images/tiles.h"

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

constexpr double kShareOfNextLevel = 0.25;  // as it has a quarter of the tiles

std::vector<int> starts_along(int length, int side, double overlap) {
  const int room = length - side;
  const auto gaps = static_cast<int>(std::ceil(room / (side * (1 - overlap))));
  std::vector<int> starts(gaps + 1);
  for (int index = 1; index <= gaps; ++index) starts[index] = static_cast<int>(int64_t{room} * index / gaps);
  return starts;
}

}  // namespace

ImageSize tile_size(ImageSize image, const InputOptions& input) {
  if (input.tile == 0) return image;
  return {std::min(image.height, input.tile), std::min(image.width, input.tile)};
}

double area_in_tiles(ImageSize image, const InputOptions& input) {
  const ImageSize tile = tile_size(image, input);
  return tile == image ? 1 : 1.0 * image.height * image.width / tile.height / tile.width;
}

std::vector<cv::Rect> cover_with_tiles(ImageSize image, const InputOptions& input) {
  const ImageSize tile = tile_size(image, input);
  std::vector<cv::Rect> tiles;
  for (const int y : starts_along(image.height, tile.height, input.tile_overlap)) {
    for (const int x : starts_along(image.width, tile.width, input.tile_overlap))
      tiles.emplace_back(x, y, tile.width, tile.height);
  }
  return tiles;
}

std::vector<ImageSize> tile_levels(ImageSize image, const InputOptions& input) {
  std::vector<ImageSize> levels{image};
  while (tile_size(image, input) != image && std::min(image.height, image.width) > 1) {
    image = {image.height / 2, image.width / 2};
    levels.push_back(image);
  }
  return levels;
}

cv::Rect random_tile(ImageSize image, const std::vector<Object>& objects, const InputOptions& input,
                     RandomStream& random) {
  if (tile_size(image, input) == image) return {0, 0, image.width, image.height};
  const int coarsest = static_cast<int>(tile_levels(image, input).size()) - 1;
  Object aim{.x = random.uniform(0, image.width), .y = random.uniform(0, image.height)};
  int level = 0;
  if (!objects.empty() && random.uniform() < 0.5) {
    aim = objects[random.below(objects.size())];
    while (level < coarsest && 2 * std::max(aim.width, aim.height) > input.tile << level) ++level;
    level = static_cast<int>(random.below(level + 1));
  } else {
    while (level < coarsest && random.uniform() < kShareOfNextLevel) ++level;
  }
  const ImageSize tile{std::min(image.height, input.tile << level),
                       std::min(image.width, input.tile << level)};
  const auto start = [&](double centre, int side, int length) {
    return static_cast<int>(std::clamp<double>(centre - random.uniform(0, side), 0, length - side));
  };
  return {start(aim.x + aim.width / 2, tile.width, image.width),
          start(aim.y + aim.height / 2, tile.height, image.height), tile.width, tile.height};
}

}  // namespace frcnn
