#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace frcnn {

struct Point {
  float x, y;
};

struct Keypoint {
  Point at;
  float score;  // In a label it is COCO's visibility: 0 for a point that is not labelled, 1 hidden, 2 seen.
};

// What an object or a detection has beside its box, in the same pixels. Any part may be empty.
struct Shape {
  std::vector<std::vector<Point>> polygons;  // the parts of its mask
  std::vector<Keypoint> keypoints;
  std::vector<Point> corners;  // four, of its rotated box
};

// Shared, since most copies of an object leave its shape alone. Null for a plain box.
using SharedShape = std::shared_ptr<const Shape>;

// Every geometric step gives a box's shape the same transform through this. Null stays null.
SharedShape transform_shape(const SharedShape& shape, const std::function<Point(Point)>& transform);

}  // namespace frcnn
