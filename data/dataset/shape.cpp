#include "data/dataset/shape.h"

#include <algorithm>

namespace frcnn {

Mask Segmentation::pixels(PixelBox window) const {
  if (image.width > 0) {
    window = {std::min(window.x1, image.width), std::min(window.y1, image.height),
              std::min(window.x2, image.width), std::min(window.y2, image.height)};
  }
  if (polygons.empty()) return runs.within(window);
  std::vector<Run> all = runs.within(window).runs();
  for (const Polygon& polygon : polygons) {
    const Mask part = fill_polygon(polygon, window);
    all.insert(all.end(), part.runs().begin(), part.runs().end());
  }
  return Mask(std::move(all));
}

Point Axes::place(Point point) const {
  return {origin.x + point.x * (across.x - origin.x) + point.y * (down.x - origin.x),
          origin.y + point.x * (across.y - origin.y) + point.y * (down.y - origin.y)};
}

Axes Axes::inverse() const {
  const Point a{across.x - origin.x, across.y - origin.y}, b{down.x - origin.x, down.y - origin.y};
  const double area = a.x * b.y - a.y * b.x;
  const auto source = [&](double x, double y) {
    return Point{((x - origin.x) * b.y - (y - origin.y) * b.x) / area,
                 ((y - origin.y) * a.x - (x - origin.x) * a.y) / area};
  };
  return {source(0, 0), source(1, 0), source(0, 1)};
}

SharedShape with_mask(const SharedShape& shape, Segmentation mask) {
  auto result = std::make_shared<Shape>();
  result->mask = std::make_shared<const Segmentation>(std::move(mask));
  if (!shape) return result;
  result->keypoints = shape->keypoints;
  result->corners = shape->corners;
  return result;
}

SharedShape transform_shape(const SharedShape& shape, const std::function<Point(Point)>& transform) {
  if (!shape) return nullptr;
  auto result = std::make_shared<Shape>(*shape);
  Axes& axes = result->mask_axes;
  axes = {transform(axes.origin), transform(axes.across), transform(axes.down)};
  for (Keypoint& keypoint : result->keypoints) {
    if (keypoint.score != 0) keypoint.at = transform(keypoint.at);
  }
  for (Point& corner : result->corners) corner = transform(corner);
  return result;
}

}  // namespace frcnn
