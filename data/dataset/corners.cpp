#include "data/dataset/corners.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>

namespace frcnn {
namespace {

// The smallest box around `points` whose sides run along the axes of `frame`.
ExactRotatedBox box_along(const Axes& frame, std::vector<Point> points) {
  const Axes to_frame = frame.inverse();
  for (Point& point : points) point = to_frame.place(point);
  const BasicBox<double> box = bounds_of(points);
  return rotated_box_of({frame.place({box.x1, box.y1}), frame.place({box.x2, box.y1}),
                         frame.place({box.x2, box.y2}), frame.place({box.x1, box.y2})});
}

// Moved so that float keeps their differences.
std::vector<cv::Point2f> near_origin(const std::vector<Point>& points) {
  std::vector<cv::Point2f> moved(points.size());
  std::ranges::transform(points, moved.begin(), [origin = points.at(0)](Point at) {
    return cv::Point2f(static_cast<float>(at.x - origin.x), static_cast<float>(at.y - origin.y));
  });
  return moved;
}

// One step of Sutherland and Hodgman's clipping: keeps what has `sign * (axis - limit) >= 0`.
Polygon cut(const Polygon& convex, double Point::* axis, double limit, double sign) {
  Polygon kept;
  for (size_t index = 0; index < convex.size(); ++index) {
    const Point from = convex[index], to = convex[(index + 1) % convex.size()];
    const double before = sign * (from.*axis - limit), after = sign * (to.*axis - limit);
    if (before >= 0) kept.push_back(from);
    if ((before >= 0) == (after >= 0)) continue;
    const double share = before / (before - after);
    kept.push_back({from.x + share * (to.x - from.x), from.y + share * (to.y - from.y)});
    kept.back().*axis = limit;
  }
  return kept;
}

}  // namespace

std::vector<Point> corners_of(const ExactRotatedBox& box) {
  Point u{box.ux, box.uy}, v{box.vx, box.vy};
  if (std::abs(u.x * v.y) < std::abs(u.y * v.x)) std::swap(u, v);
  if (u.x < 0) u = {-u.x, -u.y};
  if (v.y < 0) v = {-v.x, -v.y};
  return {{box.x - u.x - v.x, box.y - u.y - v.y},
          {box.x + u.x - v.x, box.y + u.y - v.y},
          {box.x + u.x + v.x, box.y + u.y + v.y},
          {box.x - u.x + v.x, box.y - u.y + v.y}};
}

ExactRotatedBox rotated_box_of(const std::vector<Point>& corners) {
  const Point a = corners.at(0), b = corners.at(1), c = corners.at(2), d = corners.at(3);
  return {(a.x + b.x + c.x + d.x) / 4, (a.y + b.y + c.y + d.y) / 4, (b.x - a.x + c.x - d.x) / 4,
          (b.y - a.y + c.y - d.y) / 4, (d.x - a.x + c.x - b.x) / 4, (d.y - a.y + c.y - b.y) / 4};
}

ExactRotatedBox rotated_box_of(const BasicBox<double>& upright, const SharedShape& shape) {
  if (has_corners(shape)) return rotated_box_of(shape->corners);
  return {(upright.x1 + upright.x2) / 2, (upright.y1 + upright.y2) / 2, upright.width() / 2, 0, 0,
          upright.height() / 2};
}

ExactRotatedBox rotated_box_of(const Object& object) {
  return rotated_box_of({object.x, object.y, object.x + object.width, object.y + object.height},
                        object.shape);
}

ExactRotatedBox rotated_box_of(const Detection& detection) {
  const Box& box = detection.box;
  return rotated_box_of({box.x1, box.y1, box.x2, box.y2}, detection.shape);
}

// OpenCV gives the direction. It works in float, so the sides are placed here.
ExactRotatedBox smallest_rectangle(const std::vector<Point>& points) {
  const double angle = std::remainder(double{cv::minAreaRect(near_origin(points)).angle}, 90) * CV_PI / 180;
  return box_along({{0, 0}, {std::cos(angle), std::sin(angle)}, {-std::sin(angle), std::cos(angle)}}, points);
}

Polygon hull_of_mask(const Shape& shape) {
  if (!shape.mask) return {};
  Polygon points;
  for (const Polygon& polygon : shape.mask->polygons)
    points.insert(points.end(), polygon.begin(), polygon.end());
  for (const auto [x, top, bottom] : shape.mask->runs.runs())
    points.insert(
        points.end(),
        {{x + 0.0, top + 0.0}, {x + 1.0, top + 0.0}, {x + 0.0, bottom + 0.0}, {x + 1.0, bottom + 0.0}});
  if (points.empty()) return {};
  std::vector<int> indices;
  cv::convexHull(near_origin(points), indices);
  Polygon hull(indices.size());
  std::ranges::transform(indices, hull.begin(),
                         [&](int index) { return shape.mask_axes.place(points[index]); });
  return hull;
}

SharedShape shared_shape(Shape shape) {
  if (!shape.mask && shape.mask_probabilities.empty() && shape.keypoints.empty() && shape.corners.empty())
    return nullptr;
  return std::make_shared<const Shape>(std::move(shape));
}

Polygon clip(Polygon convex, const Box& window) {
  convex = cut(cut(convex, &Point::x, window.x1, 1), &Point::x, window.x2, -1);
  return cut(cut(convex, &Point::y, window.y1, 1), &Point::y, window.y2, -1);
}

ExactRotatedBox part_within(const ExactRotatedBox& box, const Box& window) {
  if (!(box.area() > 0)) return box;
  const Polygon visible = clip(corners_of(box), window);
  if (visible.empty()) return box;
  const Axes frame{{box.x, box.y}, {box.x + box.ux, box.y + box.uy}, {box.x + box.vx, box.y + box.vy}};
  const ExactRotatedBox part = box_along(frame, visible);
  return part.area() > 0 ? part : box;
}

BasicBox<double> bounds_of(const std::vector<Point>& points) {
  BasicBox<double> box{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (const auto [x, y] : points)
    box = {std::min(box.x1, x), std::min(box.y1, y), std::max(box.x2, x), std::max(box.y2, y)};
  return box;
}

float iou(const Detection& a, const Detection& b) {
  if (!has_corners(a.shape)) return iou(a.box, b.box);
  return static_cast<float>(iou(rotated_box_of(a), rotated_box_of(b)));
}

SharedShape with_corners(const SharedShape& shape, const ExactRotatedBox& box) {
  auto result = shape ? std::make_shared<Shape>(*shape) : std::make_shared<Shape>();
  result->corners = corners_of(box);
  return result;
}

}  // namespace frcnn
