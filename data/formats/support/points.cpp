#include "data/formats/support/points.h"

#include <algorithm>
#include <cmath>

#include "data/dataset/corners.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

bool is_near(Point at) { return std::abs(at.x) <= kFarthestCorner && std::abs(at.y) <= kFarthestCorner; }

// Some converters leave them as shares of the image beside boxes in pixels.
void scale_relative_keypoints(std::vector<Keypoint>& keypoints, const Object& object, ImageSize image) {
  constexpr double kLargestShare = 1.5;
  const auto is_share = [](const Keypoint& point) {
    return std::max(point.at.x, point.at.y) <= kLargestShare;
  };
  const bool box_holds_them = std::max(object.x, object.y) <= kLargestShare && keypoints.size() == 1;
  if (image.width <= 0 || box_holds_them || std::max(object.width, object.height) <= 2 * kLargestShare ||
      !std::ranges::all_of(keypoints, is_share))
    return;
  for (Keypoint& point : keypoints) point.at = {point.at.x * image.width, point.at.y * image.height};
}

// Keypoints may lie outside their box, but not all of them by more than its size.
bool are_astray(const std::vector<Keypoint>& keypoints, const Object& object) {
  const double reach = std::max(object.width, object.height);
  const auto is_labelled = [](const Keypoint& point) { return point.score > 0; };
  return std::ranges::any_of(keypoints, is_labelled) &&
         std::ranges::none_of(keypoints, [&](const Keypoint& point) {
           return is_labelled(point) &&
                  std::abs(point.at.x - object.x - object.width / 2) <= object.width / 2 + reach &&
                  std::abs(point.at.y - object.y - object.height / 2) <= object.height / 2 + reach;
         });
}

}  // namespace

std::vector<Keypoint> keypoints_of(const std::vector<double>& values) {
  if (values.size() % 3 != 0)
    throw InputError("its keypoints have {} numbers, which are not x, y and a visibility for each",
                     values.size());
  if (values.size() / 3 > kMaxKeypoints)
    throw InputError("it is past the limit of {} keypoints", kMaxKeypoints);
  std::vector<Keypoint> keypoints(values.size() / 3);
  for (size_t point = 0; point < keypoints.size(); ++point) {
    const Point at{values[3 * point], values[3 * point + 1]};
    const double visibility = values[3 * point + 2];
    if (visibility > 2)
      throw InputError("a keypoint has the visibility {:g}, where 0, 1 or 2 should stand", visibility);
    if (!(visibility >= 0.5)) continue;  // A prediction has a confidence there.
    if (!is_near(at)) throw InputError("it has a keypoint at ({:g}, {:g})", at.x, at.y);
    keypoints[point] = {at, visibility == 1 ? 1.0F : 2.0F};
  }
  return keypoints;
}

std::vector<Point> points_of_pairs(const std::vector<double>& values) {
  std::vector<Point> points(values.size() / 2);
  for (size_t point = 0; point < points.size(); ++point)
    points[point] = {values[2 * point], values[2 * point + 1]};
  return points;
}

std::vector<Point> turned_corners(const Object& box, double radians) {
  const double cos = std::cos(radians), sin = std::sin(radians), u = box.width / 2, v = box.height / 2;
  return corners_of(ExactRotatedBox{box.x + u, box.y + v, u * cos, u * sin, -v * sin, v * cos});
}

void settle_points(Draft& draft, DraftImage& image) {
  for (Object& object : image.record.objects) {
    if (!object.shape) continue;
    Shape shape = *object.shape;
    const auto note = [&](const char* kind, const char* fault) {
      draft.note(image.source, kind, "[{:g}, {:g}, {:g}, {:g}] of {}: {}", object.x, object.y, object.width,
                 object.height, name_of(image.record.path), fault);
    };
    scale_relative_keypoints(shape.keypoints, object, image.record.size);
    if (are_astray(shape.keypoints, object)) {
      note(kInvalidKeypoints, "all of its keypoints lie far from the box, and are not learnt");
      shape.keypoints.clear();
    }
    if (!shape.keypoints.empty()) shape.keypoints.resize(draft.skeleton.names.size());

    if (shape.corners.empty() && draft.use.rotated == ShapeUse::kNeeded) shape.corners = hull_of_mask(shape);
    if (!shape.corners.empty()) {
      const bool is_finite = std::ranges::all_of(shape.corners, is_near);
      const ExactRotatedBox box = is_finite ? smallest_rectangle(shape.corners) : ExactRotatedBox{};
      shape.corners = corners_of(box);
      if (!(box.area() > 1e-6 * object.width * object.height)) {
        note("invalid_box", "its rotated box is flat, so the upright one stands for it");
        shape.corners.clear();
      }
    }
    if (draft.use.masks == ShapeUse::kNone) shape.mask = nullptr;
    object.shape = shared_shape(std::move(shape));
  }
}

}  // namespace frcnn
