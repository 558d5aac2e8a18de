#include "data/loader/point_targets.h"

#include <algorithm>
#include <cmath>

#include "data/dataset/corners.h"

namespace frcnn {

void write_keypoints(const std::vector<TruthRow>& rows, const HostBatch& batch, int image) {
  const std::span targets = batch.layout.keypoints.row(batch.buffer, image);
  const size_t points = batch.layout.shape.targets.keypoints;
  std::ranges::fill(targets, KeypointTarget{});
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!rows[row].shape || rows[row].shape->keypoints.size() != points) continue;
    const Box& view = rows[row].view;
    for (size_t point = 0; point < points; ++point) {
      const auto [at, visibility] = rows[row].shape->keypoints[point];
      const auto x = static_cast<float>(at.x), y = static_cast<float>(at.y);
      if (visibility > 0 && x >= view.x1 && x <= view.x2 && y >= view.y1 && y <= view.y2)
        targets[row * points + point] = {x, y, 1};
    }
  }
}

void write_moments(const std::vector<TruthRow>& rows, const HostBatch& batch, int image) {
  const std::span targets = batch.layout.moments.row(batch.buffer, image);
  std::ranges::fill(targets, BoxMoments{});
  for (size_t row = 0; row < rows.size(); ++row) {
    const Box& box = rows[row].box;
    targets[row] = moments_of(
        part_within(rotated_box_of({box.x1, box.y1, box.x2, box.y2}, rows[row].shape), rows[row].view));
  }
}

BoxMoments moments_of(const ExactRotatedBox& box) {
  static constexpr double kLeastSide = 1e-3, kMostSlant = 7;  // which keep a box without area finite
  const auto log_side = [](double a, double b) {
    return std::log(std::max(2 * std::hypot(a, b), kLeastSide));
  };
  const double covariance = box.ux * box.uy + box.vx * box.vy;
  const double slant = std::asinh(4 * covariance / std::max(box.area(), kLeastSide * kLeastSide));
  const bool u_is_longer = std::hypot(box.ux, box.uy) > std::hypot(box.vx, box.vy);
  const double angle = u_is_longer ? std::atan2(box.uy, box.ux) : std::atan2(box.vy, box.vx);
  return {static_cast<float>(box.x),
          static_cast<float>(box.y),
          static_cast<float>(log_side(box.ux, box.vx)),
          static_cast<float>(log_side(box.uy, box.vy)),
          static_cast<float>(std::clamp(slant, -kMostSlant, kMostSlant)),
          static_cast<float>(std::cos(4 * angle)),
          static_cast<float>(std::sin(4 * angle))};
}

}  // namespace frcnn
