#include "data/dataset/shape.h"

namespace frcnn {

SharedShape transform_shape(const SharedShape& shape, const std::function<Point(Point)>& transform) {
  if (!shape) return nullptr;
  auto result = std::make_shared<Shape>(*shape);
  for (std::vector<Point>& polygon : result->polygons) {
    for (Point& point : polygon) point = transform(point);
  }
  for (Keypoint& keypoint : result->keypoints) keypoint.at = transform(keypoint.at);
  for (Point& corner : result->corners) corner = transform(corner);
  return result;
}

}  // namespace frcnn
