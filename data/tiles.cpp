#include "data/tiles.h"

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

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

cv::Rect random_tile(ImageSize image, const std::vector<Object>& objects, const InputOptions& input,
                     RandomStream& random) {
  const ImageSize tile = tile_size(image, input);
  if (tile == image || random.uniform(0, area_in_tiles(image, input) + 1) < 1)
    return {0, 0, image.width, image.height};
  Object aim{.x = random.uniform(0, image.width), .y = random.uniform(0, image.height)};
  if (!objects.empty() && random.uniform() < 0.5) aim = objects[random.below(objects.size())];
  const auto start = [&](double centre, int side, int length) {
    return static_cast<int>(std::clamp<double>(centre - random.uniform(0, side), 0, length - side));
  };
  return {start(aim.x + aim.width / 2, tile.width, image.width),
          start(aim.y + aim.height / 2, tile.height, image.height), tile.width, tile.height};
}

}  // namespace frcnn
