#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "ops/box.h"

namespace frcnn {

struct Point {
  double x, y;
};
using Polygon = std::vector<Point>;
using PixelBox = BasicBox<int>;  // x2 and y2 lie just past its last pixels

inline PixelBox whole_image(ImageSize size) { return {0, 0, size.width, size.height}; }
PixelBox pixels_under(const Box& box);  // all that it touches

// The pixels of column x from `top` to just before `bottom`. No image has a side past 16 bits.
struct Run {
  uint16_t x, top, bottom;

  auto operator<=>(const Run&) const = default;
};

// A set of pixels, whose memory grows with its outline and not with its area or its image.
class Mask {
 public:
  Mask() = default;
  explicit Mask(std::vector<Run> runs);  // in any order; they may overlap or be empty

  const std::vector<Run>& runs() const { return runs_; }  // in order, and no two touch
  int64_t area() const { return area_; }
  const PixelBox& bounds() const { return bounds_; }  // zero if it is empty

  Mask within(const PixelBox& window) const;

 private:
  std::vector<Run> runs_;
  int64_t area_ = 0;
  PixelBox bounds_{};
};

Mask union_of(const Mask& a, const Mask& b);
int64_t shared_area(const Mask& a, const Mask& b);

constexpr double kFarthestCorner = 1e7;  // of a polygon, in pixels from the origin

// The pixels of `window` inside the polygon by the even-odd rule, exactly as pycocotools chooses them.
Mask fill_polygon(const Polygon& polygon, const PixelBox& window);

}  // namespace frcnn
