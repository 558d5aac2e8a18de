// COCO's rule for the pixels of a polygon. Its corners are rounded to a grid of fifths of a pixel, and each
// edge is a digital line on that grid. Where a line passes the middle of a column of pixels, the pixels below
// change sides.

#include <algorithm>
#include <cmath>

#include "data/dataset/mask.h"

namespace frcnn {
namespace {

constexpr int kFine = 5;

struct FinePoint {
  int x, y;
};

int rounded(double value) { return static_cast<int>(value + 0.5); }  // NOLINT(bugprone-incorrect-roundings)
FinePoint on_fine_grid(Point point) { return {rounded(kFine * point.x), rounded(kFine * point.y)}; }

// The first pixel whose middle, between the fine cells 2 and 3, lies past the fine cell `at`; at least 0.
int next_pixel(int at) { return std::max(0, (at + 2) / kFine); }

// The upper of the two fine cells with which the edge steps between fine column `left` and the next.
int crossing(FinePoint from, FinePoint to, int left) {
  const bool is_steep = std::abs(to.y - from.y) > std::abs(to.x - from.x);
  if (is_steep ? from.y > to.y : from.x > to.x) std::swap(from, to);
  if (!is_steep) {
    const double slope = static_cast<double>(to.y - from.y) / (to.x - from.x);
    const int step = left - from.x;
    return std::min(rounded(from.y + slope * step), rounded(from.y + slope * (step + 1)));
  }
  const double slope = static_cast<double>(to.x - from.x) / (to.y - from.y);
  const auto has_crossed = [&](int step) { return (rounded(from.x + slope * step) > left) == (slope > 0); };
  auto step = static_cast<int>((left + 0.5 - from.x) / slope);
  while (has_crossed(step)) --step;
  while (!has_crossed(step + 1)) ++step;
  return from.y + step;
}

}  // namespace

Mask fill_polygon(const Polygon& polygon, const PixelBox& window) {
  std::vector<uint32_t> crossings;  // the column in the upper half, and the row in the lower
  for (size_t corner = 0; corner < polygon.size(); ++corner) {
    const FinePoint from = on_fine_grid(polygon[corner]);
    const FinePoint to = on_fine_grid(polygon[(corner + 1) % polygon.size()]);
    const int end = std::min(next_pixel(std::max(from.x, to.x)), window.x2);
    for (int x = std::max(next_pixel(std::min(from.x, to.x)), window.x1); x < end; ++x) {
      const int y = std::clamp(next_pixel(crossing(from, to, kFine * x + 2)), window.y1, window.y2);
      crossings.push_back(static_cast<uint32_t>(x) << 16 | static_cast<uint32_t>(y));
    }
  }
  std::ranges::sort(crossings);
  std::vector<Run> runs(crossings.size() / 2);
  for (size_t index = 0; index < runs.size(); ++index) {
    runs[index] = {static_cast<uint16_t>(crossings[2 * index] >> 16),
                   static_cast<uint16_t>(crossings[2 * index]),
                   static_cast<uint16_t>(crossings[2 * index + 1])};
  }
  return Mask(std::move(runs));
}

}  // namespace frcnn
