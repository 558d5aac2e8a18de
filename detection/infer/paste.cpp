#include "detection/infer/paste.h"

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

constexpr float kThreshold = 0.5F;

// Where the cells of a grid lie along one axis, with one more on each side.
struct PaddedCells {
  double start;
  double size;
};

PaddedCells cells_along(float from, float to, int side, MaskPasting pasting) {
  const double size = (double{to} - from) / side;
  if (pasting == MaskPasting::kExact) return {from - size, size};
  // In float32, so that the ends round as torchvision's do.
  const float centre = (to + from) * 0.5F,
              half = (to - from) * 0.5F * static_cast<float>((side + 2.0) / side);
  const double first = std::trunc(centre - half), last = std::trunc(centre + half);
  return {first, (last + 1 - first) / (side + 2)};
}

// The first of `count` pixels whose centre lies past the centre of `cell`, which need not be whole.
uint16_t pixel_after(PaddedCells cells, double cell, int count) {
  return static_cast<uint16_t>(
      std::clamp<double>(std::ceil(cells.start + (cell + 0.5) * cells.size - 0.5), 0, count));
}

// Down a column of pixels the interpolation is linear between two cells, so it is solved for the threshold.
Mask paste(const std::vector<float>& probabilities, const Box& box, ImageSize image, MaskPasting pasting) {
  if (!(box.width() > 0 && box.height() > 0 && std::isfinite(box.area()))) return {};
  const auto side = static_cast<int>(std::lround(std::sqrt(probabilities.size())));
  const int padded = side + 2;
  std::vector<float> columns(static_cast<size_t>(padded) * padded), values(padded);
  for (int cell = 0; cell < side * side; ++cell)
    columns[(cell % side + 1) * padded + cell / side + 1] = probabilities[cell] > 0 ? probabilities[cell] : 0;
  const PaddedCells across = cells_along(box.x1, box.x2, side, pasting);
  const PaddedCells down = cells_along(box.y1, box.y2, side, pasting);
  std::vector<Run> runs;
  const uint16_t end = pixel_after(across, side + 1, image.width);
  for (uint16_t x = pixel_after(across, 0, image.width); x < end; ++x) {
    const double place = (x + 0.5 - across.start) / across.size - 0.5;
    const int left = std::clamp(static_cast<int>(place), 0, side);
    const auto share = static_cast<float>(place - left);
    const float* first = &columns[left * padded];
    for (int y = 0; y < padded; ++y) values[y] = (1 - share) * first[y] + share * first[padded + y];
    for (int y = 0; y <= side; ++y) {
      if ((values[y] > kThreshold) == (values[y + 1] > kThreshold)) continue;
      const double cell = y + double{kThreshold - values[y]} / (values[y + 1] - values[y]);
      const uint16_t row = pixel_after(down, cell, image.height);
      if (values[y + 1] > kThreshold) runs.push_back({x, row});
      runs.back().bottom = row;
    }
  }
  runs.shrink_to_fit();
  return Mask(std::move(runs));
}

}  // namespace

void paste_masks(std::vector<Detection>& detections, ImageSize image, MaskPasting pasting) {
  for (Detection& found : detections) {
    if (!found.shape || found.shape->mask_probabilities.empty()) continue;
    found.shape = with_mask(
        found.shape,
        {.image = image, .runs = paste(found.shape->mask_probabilities, found.box, image, pasting)});
  }
}

}  // namespace frcnn
