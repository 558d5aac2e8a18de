#pragma once

#include "data/dataset/dataset.h"
#include "data/dataset/detection.h"
#include "ops/rotated_box.h"

// Between the four corners that a Shape holds and the rotated box that they stand for.
namespace frcnn {

// Clockwise in the image. The first two are the ends of the side that points most nearly to the right.
std::vector<Point> corners_of(const ExactRotatedBox& box);

// `corners` are those of a parallelogram, in either direction.
ExactRotatedBox rotated_box_of(const std::vector<Point>& corners);

// Without corners, that is the upright box.
ExactRotatedBox rotated_box_of(const BasicBox<double>& upright, const SharedShape& shape);
ExactRotatedBox rotated_box_of(const Object& object);
ExactRotatedBox rotated_box_of(const Detection& detection);

// The rectangle of least area around one or more points.
ExactRotatedBox smallest_rectangle(const std::vector<Point>& points);

// The convex hull of its mask; empty without one.
Polygon hull_of_mask(const Shape& shape);

// The part of a convex polygon that lies in `window`; empty if there is none.
Polygon clip(Polygon convex, const Box& window);

// The smallest box with the directions of `box` around its part in `window`; all of it if it has no such
// part.
ExactRotatedBox part_within(const ExactRotatedBox& box, const Box& window);

BasicBox<double> bounds_of(const std::vector<Point>& points);  // inverted if there are none
inline Polygon corners_of(const Box& box) {
  return {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
}

// That of their rotated boxes if they have corners, and else of their upright ones.
float iou(const Detection& a, const Detection& b);

// A copy of `shape`, which may be null, with the corners of `box`.
SharedShape with_corners(const SharedShape& shape, const ExactRotatedBox& box);

SharedShape shared_shape(Shape shape);  // null if it has no part

inline bool has_corners(const SharedShape& shape) { return shape && !shape->corners.empty(); }

}  // namespace frcnn
