#include "data/loader/copy_paste.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/dataset/corners.h"
#include "data/images/mask_pixels.h"
#include "data/loader/mask_bitmaps.h"

namespace frcnn {
namespace {

struct Bitmap {
  cv::Mat pixels;
  cv::Point origin;
};

// The pixels of `window`, each from the nearest of `bitmap`, to whose plane `axes` leads.
cv::Mat resample(const Bitmap& bitmap, const Axes& axes, const cv::Rect& window) {
  // OpenCV counts from the centre of the first pixel.
  const Point first = axes.place({window.x + 0.5, window.y + 0.5}), origin = axes.origin;
  const cv::Matx23d map(axes.across.x - origin.x, axes.down.x - origin.x, first.x - 0.5 - bitmap.origin.x,
                        axes.across.y - origin.y, axes.down.y - origin.y, first.y - 0.5 - bitmap.origin.y);
  cv::Mat result;
  cv::warpAffine(bitmap.pixels, result, map, window.size(), cv::INTER_NEAREST | cv::WARP_INVERSE_MAP);
  return result;
}

// OpenCV warps no larger bitmap.
bool can_be_drawn(const Mask& mask) {
  return mask.area() > 0 && std::max(mask.bounds().width(), mask.bounds().height()) < SHRT_MAX;
}

cv::Rect rect_under(const Box& box, const cv::Mat& canvas) {
  return rect_of(pixels_under(box)) & cv::Rect({}, canvas.size());
}

// Whether any of the object has been drawn.
bool draw_mask(const TruthRow& row, cv::Mat& cover) {
  const Mask mask = visible_pixels(row);
  const cv::Rect window = rect_under(row.box, cover);
  if (!can_be_drawn(mask) || window.empty()) return false;
  const cv::Mat own =
      resample({bitmap_of(mask), rect_of(mask.bounds()).tl()}, row.shape->mask_axes.inverse(), window);
  cover(window).setTo(1, own);
  return cv::countNonZero(own) > 0;
}

// Returns the share of the object that is left. The mask stays in the pixels of its own image.
double cut_away(const cv::Mat& cover, TruthRow& row) {
  const cv::Rect under = rect_under(row.box, cover);
  const int covered = under.empty() ? 0 : cv::countNonZero(cover(under));
  if (covered == 0) return 1;
  const Mask whole = visible_pixels(row);
  if (!can_be_drawn(whole)) return 1 - 1.0 * covered / under.area();

  const Axes axes = row.shape->mask_axes;
  const cv::Rect window = rect_of(whole.bounds());
  Mask left = mask_of_bitmap(bitmap_of(whole).setTo(0, resample({cover, {}}, axes, window)), window.tl());
  const double share = static_cast<double>(left.area()) / static_cast<double>(whole.area());
  if (share == 0 || share == 1) return share;
  Shape shape = *row.shape;
  shape.mask =
      std::make_shared<Segmentation>(Segmentation{.image = shape.mask->image, .runs = std::move(left)});
  const auto [x1, y1, x2, y2] = bounds_of(clip(hull_of_mask(shape), row.box));
  if (!(x2 > x1 && y2 > y1)) return 0;
  row.box = {static_cast<float>(x1), static_cast<float>(y1), static_cast<float>(x2), static_cast<float>(y2)};
  row.shape = std::make_shared<const Shape>(std::move(shape));
  return share;
}

}  // namespace

void paste_objects(const Donor& donor, cv::Mat rgb, std::vector<TruthRow>& truth, double min_visible,
                   RandomStream& random) {
  cv::Mat cover = cv::Mat::zeros(rgb.size(), CV_8U);
  std::vector<TruthRow> pasted;
  for (const TruthRow& row : donor.objects) {
    if (random.below(2) == 0 && draw_mask(row, cover)) pasted.push_back(row);
  }
  donor.rgb.copyTo(rgb, cover);
  std::vector<TruthRow> behind;
  for (TruthRow& row : truth) {
    const double share = row.label < 0 ? 1 : cut_away(cover, row);
    if (share < min_visible) row.label = -1;
    if (share > 0) behind.push_back(std::move(row));
  }
  truth = std::move(behind);
  truth.insert(truth.end(), pasted.begin(), pasted.end());
}

}  // namespace frcnn
