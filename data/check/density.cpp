#include "data/check/density.h"

#include <algorithm>

#include "data/images/tiles.h"

namespace frcnn {
namespace {

int most_at_once(const ImageRecord& image, const InputOptions& input) {
  const bool is_tiled = tile_size(image.size, input) != image.size;
  const auto count_in = [&](const cv::Rect2d& tile) {
    return static_cast<int>(std::ranges::count_if(image.objects, [&](const Object& object) {
      const cv::Rect2d box(object.x, object.y, object.width, object.height);
      return !object.crowd && (!is_tiled || !(box & tile).empty());
    }));
  };
  if (!is_tiled) return count_in({});
  int most = 0;
  for (const cv::Rect& tile : cover_with_tiles(image.size, input)) most = std::max(most, count_in(tile));
  return most;
}

}  // namespace

Density measure_density(const std::vector<const Split*>& splits, const InputOptions& input) {
  std::vector<int> counts;
  for (const Split* split : splits) {
    for (const ImageRecord& image : split->images) counts.push_back(most_at_once(image, input));
  }
  if (counts.empty()) return {};
  std::ranges::sort(counts);
  return {counts.back(), counts[counts.size() * 99 / 100]};
}

}  // namespace frcnn
