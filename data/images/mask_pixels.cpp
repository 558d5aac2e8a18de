#include "data/images/mask_pixels.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

namespace frcnn {
namespace {

// Calls `take(value, run)` for each run of one value other than zero. It reads row by row, as memory lies.
template <typename T, typename Take>
void visit_runs(const cv::Mat& values, cv::Point origin, const Take& take) {
  const auto row_in_image = [&](int y) { return cv::saturate_cast<uint16_t>(origin.y + y); };
  const std::vector<T> zeros(values.cols);
  std::vector<int> starts(values.cols);
  const int end = std::min(values.cols, UINT16_MAX - origin.x);
  for (int y = 0; y <= values.rows; ++y) {
    const T* above = y > 0 ? values.ptr<T>(y - 1) : zeros.data();
    const T* row = y < values.rows ? values.ptr<T>(y) : zeros.data();
    for (int x = std::max(0, -origin.x); x < end; ++x) {
      if (row[x] == above[x]) continue;
      if (above[x] != 0)
        take(above[x], Run{static_cast<uint16_t>(origin.x + x), row_in_image(starts[x]), row_in_image(y)});
      starts[x] = y;
    }
  }
}

}  // namespace

Mask mask_of_bitmap(const cv::Mat& bitmap, cv::Point origin) {
  std::vector<Run> runs;
  visit_runs<uint8_t>(bitmap, origin, [&](uint8_t, Run run) { runs.push_back(run); });
  return Mask(std::move(runs));
}

std::map<int, Mask> masks_by_value(const cv::Mat& values) {
  std::map<int, std::vector<Run>> runs;
  visit_runs<int>(values, {}, [&](int value, Run run) { runs[value].push_back(run); });
  std::map<int, Mask> masks;
  for (auto& [value, own] : runs) masks.emplace(value, std::move(own));
  return masks;
}

cv::Mat bitmap_of(const Mask& mask) {
  const PixelBox& bounds = mask.bounds();
  cv::Mat_<uint8_t> bitmap(bounds.height(), bounds.width(), uint8_t{0});
  for (const Run run : mask.runs()) {
    for (int y = run.top; y < run.bottom; ++y) bitmap(y - bounds.y1, run.x - bounds.x1) = 1;
  }
  return bitmap;
}

// OpenCV's contours pass through the centres of cells. On a grid of half pixels, those are the pixels' edges.
std::vector<Polygon> outlines_of(const Mask& mask) {
  if (mask.area() == 0) return {};
  const PixelBox& bounds = mask.bounds();
  cv::Mat_<uint8_t> halves(2 * bounds.height() + 1, 2 * bounds.width() + 1, uint8_t{0});
  for (const Run run : mask.runs()) {
    for (int y = 2 * (run.top - bounds.y1); y <= 2 * (run.bottom - bounds.y1); ++y)
      std::fill_n(&halves(y, 2 * (run.x - bounds.x1)), 3, 1);
  }
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(halves, contours, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE);
  std::vector<Polygon> outlines;
  for (const std::vector<cv::Point>& contour : contours) {
    Polygon& outline = outlines.emplace_back();
    for (const cv::Point at : contour) outline.push_back({bounds.x1 + at.x / 2.0, bounds.y1 + at.y / 2.0});
  }
  return outlines;
}

Polygon joined_outline(const Mask& mask) {
  std::vector<Polygon> outlines = outlines_of(mask);
  std::ranges::stable_sort(outlines, std::greater(), &Polygon::size);
  Polygon joined;
  for (Polygon& outline : outlines) {
    const Point start = outline.front();
    const auto nearest = std::ranges::min_element(
        joined, {}, [&](Point at) { return std::abs(at.x - start.x) + std::abs(at.y - start.y); });
    if (!joined.empty()) {
      outline.push_back(start);
      outline.insert(outline.begin(), *nearest);
    }
    joined.insert(nearest, outline.begin(), outline.end());
  }
  return joined;
}

}  // namespace frcnn
