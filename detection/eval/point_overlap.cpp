#include "detection/eval/point_overlap.h"

#include <cmath>
#include <limits>

#include "data/dataset/corners.h"
#include "data/dataset/keypoints.h"

namespace frcnn {
namespace {

// Where no keypoint is labelled, COCO goes by the distance from a box of three times the size.
double distance_outside(double at, double start, double length) {
  return std::max(0.0, start - length - at) + std::max(0.0, at - (start + length * 2));
}

}  // namespace

Overlap keypoint_similarity(std::vector<double> sigmas) {
  return [sigmas = std::move(sigmas)](const Result& result, const Object& object) {
    const std::vector<Keypoint>& found = result.shape->keypoints;
    const bool has_labels = is_pose(object.shape);
    // A class without keypoints.
    if (!has_labels &&
        std::ranges::all_of(found, [](const Keypoint& point) { return point.at.x == 0 && point.at.y == 0; }))
      return kBoxIou(result, object);
    double sum = 0, count = 0;
    for (size_t point = 0; point < sigmas.size(); ++point) {
      if (has_labels && !(object.shape->keypoints[point].score > 0)) continue;
      const Point at = found[point].at;
      const double dx = has_labels ? at.x - object.shape->keypoints[point].at.x
                                   : distance_outside(at.x, object.x, object.width);
      const double dy = has_labels ? at.y - object.shape->keypoints[point].at.y
                                   : distance_outside(at.y, object.y, object.height);
      const double variance = 4 * sigmas[point] * sigmas[point];
      sum += std::exp(-(dx * dx + dy * dy) / variance /
                      (object.area + std::numeric_limits<double>::epsilon()) / 2);
      ++count;
    }
    return sum / count;
  };
}

double rotated_iou(const Result& result, const Object& object) {
  const ExactRotatedBox found =
      rotated_box_of({result.x, result.y, result.x + result.width, result.y + result.height}, result.shape);
  const ExactRotatedBox truth = rotated_box_of(object);
  if (!object.crowd) return iou(truth, found);
  const double shared = intersection(truth, found);
  return shared > 0 ? shared / found.area() : 0;
}

}  // namespace frcnn
