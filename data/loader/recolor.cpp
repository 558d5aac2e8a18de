#include "data/loader/recolor.h"

#include <opencv2/core.hpp>

#include <cmath>
#include <numbers>

namespace frcnn {

ColorChange draw_color_change(const ColorJitterOptions& options, RandomStream& random) {
  const auto within = [&](double most) { return random.uniform(-most, most); };
  return {1 + within(options.brightness), 1 + within(options.contrast), 1 + within(options.saturation),
          within(options.hue)};
}

void recolor(cv::Mat rgb, const ColorChange& change) {
  if (change == ColorChange{}) return;
  using Matrix = cv::Matx33d;
  const cv::Vec3d luma(0.299, 0.587, 0.114);
  const Matrix saturate =
      change.saturation * Matrix::eye() + (1 - change.saturation) * cv::Matx31d::ones() * luma.t();
  const double angle = 2 * std::numbers::pi * change.hue;
  const Matrix turn = std::cos(angle) * Matrix::eye() + (1 - std::cos(angle)) / 3 * Matrix::ones() +
                      std::sin(angle) / std::numbers::sqrt3 * Matrix(0, -1, 1, 1, 0, -1, -1, 1, 0);
  const Matrix linear = change.brightness * change.contrast * turn * saturate;
  const cv::Scalar mean = change.contrast == 1 ? cv::Scalar() : cv::mean(rgb);
  const double offset = change.brightness * (1 - change.contrast) * luma.dot({mean[0], mean[1], mean[2]});
  cv::Mat affine;
  cv::hconcat(linear, cv::Matx31d::all(offset), affine);
  cv::transform(rgb, rgb, affine);
}

}  // namespace frcnn
