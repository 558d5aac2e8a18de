#include "detection/predict/cut_out.h"

#include <opencv2/imgproc.hpp>

#include <climits>

#include "data/dataset/corners.h"
#include "detection/report/draw.h"

namespace frcnn {

cv::Mat cut_out(const cv::Mat& rgb, const Detection& found) {
  const cv::Rect image({}, rgb.size());
  cv::Mat upright = rgb(pixels_touched(found.box) & image);
  if (!has_corners(found.shape)) return upright;

  const ExactRotatedBox box = part_within(rotated_box_of(found), {0, 0, 1.0F * rgb.cols, 1.0F * rgb.rows});
  const double width = 2 * std::hypot(box.ux, box.uy), height = 2 * std::hypot(box.vx, box.vy);
  // OpenCV warps no image with a longer side.
  if (!(width + height < SHRT_MAX - 4)) return upright;
  const cv::Rect part = (pixels_touched(box.as<float>().bounds()) - cv::Point(1, 1) + cv::Size(2, 2)) & image;
  if (part.empty()) return upright;
  const cv::Size size(std::max(1, cvRound(width)), std::max(1, cvRound(height)));
  const cv::Vec2d across(2 * box.ux / size.width, 2 * box.uy / size.width),
      down(2 * box.vx / size.height, 2 * box.vy / size.height);
  const cv::Vec2d first = cv::Vec2d(box.x - 0.5 - part.x, box.y - 0.5 - part.y) -
                          across * ((size.width - 1) / 2.0) - down * ((size.height - 1) / 2.0);
  cv::Mat turned;
  cv::warpAffine(rgb(part), turned, cv::Matx23d(across[0], down[0], first[0], across[1], down[1], first[1]),
                 size, cv::INTER_LINEAR | cv::WARP_INVERSE_MAP);
  return turned;
}

}  // namespace frcnn
