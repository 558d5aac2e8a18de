#include "data/loader/tile.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <climits>
#include <cmath>

#include "data/dataset/corners.h"
#include "data/images/antialias.h"
#include "data/images/geometry.h"

namespace frcnn {
namespace {

Box as_box(const cv::Rect2f& rect) { return {rect.x, rect.y, rect.x + rect.width, rect.y + rect.height}; }

int scaled(int length, double factor) { return std::max(1, static_cast<int>(std::lround(length * factor))); }

// A crop, or an image from another group of aspect ratios, can be too large for the canvas.
ImageSize shrink_to_fit(ImageSize size, ImageSize canvas) {
  const double factor = std::min({1.0, 1.0 * canvas.height / size.height, 1.0 * canvas.width / size.width});
  return {scaled(size.height, factor), scaled(size.width, factor)};
}

cv::Rect random_part(const cv::Rect& whole, double height_share, double width_share, RandomStream& random) {
  const int height = scaled(whole.height, height_share);
  const int width = scaled(whole.width, width_share);
  const auto y = static_cast<int>(random.below(whole.height - height + 1));
  const auto x = static_cast<int>(random.below(whole.width - width + 1));
  return {whole.x + x, whole.y + y, width, height};
}

// Draws nothing from `random` for an augmentation that is off.
double draw_degrees(const AugmentOptions& augment, RandomStream& random) {
  const auto happens = [&](double chance) { return chance > 0 && random.uniform() < chance; };
  const double quarters = happens(augment.quarter_turns) ? 1 + static_cast<double>(random.below(3)) : 0;
  return 90 * quarters +
         (happens(augment.rotation) ? random.uniform(-augment.max_degrees, augment.max_degrees) : 0);
}

// Convex, and within the object's box, so that a slight turn changes that box but slightly.
Polygon outline_of(const Object& object) {
  Polygon outline = object.shape ? hull_of_mask(*object.shape) : Polygon();
  if (outline.empty() && has_corners(object.shape)) outline = object.shape->corners;
  outline = clip(outline, object.box());
  return outline.size() >= 3 ? outline : corners_of(object.box());
}

double area_of(const Polygon& polygon) {
  double twice = 0;
  for (size_t index = 0; index < polygon.size(); ++index) {
    const Point from = polygon[index], to = polygon[(index + 1) % polygon.size()];
    twice += from.x * to.y - to.x * from.y;
  }
  return std::abs(twice) / 2;
}

Tile::Placed place_outline(const Tile& tile, const Object& object, ImageSize original) {
  const Polygon whole = std::remainder(tile.degrees, 90) == 0 && !has_corners(object.shape)
                            ? corners_of(object.box())
                            : outline_of(object);
  Polygon outline = clip(whole, as_box(cv::Rect(0, 0, original.width, original.height)));
  const Axes to_canvas = tile.axes();
  for (Point& point : outline) point = to_canvas.place(point);
  const Polygon visible = clip(outline, tile.view());
  if (!(area_of(visible) > 0)) return {};
  const auto [x1, y1, x2, y2] = bounds_of(visible);
  return {{static_cast<float>(x1), static_cast<float>(y1), static_cast<float>(x2), static_cast<float>(y2)},
          static_cast<float>(area_of(visible) / area_of(outline))};
}

Point place_point(const Tile& tile, Point at) {
  const cv::Rect2d from = tile.source, to = tile.target;
  double x = (at.x - from.x) * (to.width / from.width), y = (at.y - from.y) * (to.height / from.height);
  if (tile.flip_x) x = to.width - x;
  if (tile.flip_y) y = to.height - y;
  if (tile.degrees == 0) return {to.x + x, to.y + y};
  const double cos = std::cos(tile.degrees * CV_PI / 180), sin = std::sin(tile.degrees * CV_PI / 180);
  x -= to.width / 2;
  y -= to.height / 2;
  return {to.x + to.width / 2 + x * cos - y * sin, to.y + to.height / 2 + x * sin + y * cos};
}

// The pixels of the image that a turned tile may show.
cv::Rect reach_of(const Tile& tile) {
  const Axes to_image = tile.axes().inverse();
  Polygon corners = corners_of(tile.view());
  for (Point& corner : corners) corner = to_image.place(corner);
  const auto [x1, y1, x2, y2] = bounds_of(corners);
  return {cv::Point(cvFloor(x1) - 1, cvFloor(y1) - 1), cv::Point(cvCeil(x2) + 1, cvCeil(y2) + 1)};
}

void paint_turned(const Tile& tile, const cv::Mat& rgb, cv::Mat to, const cv::Scalar& background) {
  const cv::Rect part = reach_of(tile) & cv::Rect(0, 0, rgb.cols, rgb.rows);
  const Axes to_image = tile.axes().inverse();
  // OpenCV counts from the centre of the first pixel.
  const Point first = to_image.place({tile.target.x + 0.5, tile.target.y + 0.5}), origin = to_image.origin;
  cv::Matx23d to_part(to_image.across.x - origin.x, to_image.down.x - origin.x, first.x - 0.5 - part.x,
                      to_image.across.y - origin.y, to_image.down.y - origin.y, first.y - 0.5 - part.y);
  cv::Mat from = rgb(part);
  const double scale = 1.0 * tile.target.width / tile.source.width;
  if (tile.resampling == Resampling::kAntialiased && scale < 1) {
    from = cv::Mat(scaled(part.height, scale), scaled(part.width, scale), CV_8UC3);
    resize_antialiased(rgb(part), from);
    const double x = 1.0 * from.cols / part.width, y = 1.0 * from.rows / part.height;
    to_part = cv::Matx22d(x, 0, 0, y) * to_part + cv::Matx23d(0, 0, (x - 1) / 2, 0, 0, (y - 1) / 2);
  }
  cv::warpAffine(from, to, to_part, to.size(), cv::INTER_LINEAR | cv::WARP_INVERSE_MAP, cv::BORDER_CONSTANT,
                 background);
}

}  // namespace

Box Tile::view() const { return as_box(target); }

Axes Tile::axes() const {
  return {place_point(*this, {0, 0}), place_point(*this, {1, 0}), place_point(*this, {0, 1})};
}

Tile::Placed Tile::place(const Object& annotated, ImageSize original) const {
  const float area = clip(annotated.box(), original).area();
  const float share = area > 0 ? intersection(annotated.box(), as_box(source)) / area : 0;
  if (degrees != 0 || (has_corners(annotated.shape) && share < 1))
    return place_outline(*this, annotated, original);
  const auto moved = [](const Box& box, const cv::Point2f& by) {
    return Box{box.x1 + by.x, box.y1 + by.y, box.x2 + by.x, box.y2 + by.y};
  };
  const ImageSize size{target.height, target.width};
  Box box = clip(rescale(moved(annotated.box(), -source.tl()), {source.height, source.width}, size), size);
  const cv::Size2f extent = target.size();
  if (flip_x) box = {extent.width - box.x2, box.y1, extent.width - box.x1, box.y2};
  if (flip_y) box = {box.x1, extent.height - box.y2, box.x2, extent.height - box.y1};
  return {moved(box, target.tl()), share};
}

SharedShape Tile::place_shape(const SharedShape& annotated, const std::vector<int>& flip) const {
  SharedShape placed = transform_shape(annotated, [this](Point at) { return place_point(*this, at); });
  if (!placed || flip_x == flip_y || flip.empty() || placed->keypoints.empty()) return placed;
  auto mirrored = std::make_shared<Shape>(*placed);
  for (size_t point = 0; point < flip.size(); ++point)
    mirrored->keypoints.at(flip[point]) = placed->keypoints.at(point);
  return mirrored;
}

void Tile::paint(const cv::Mat& rgb, cv::Mat& canvas, const cv::Scalar& background) const {
  if (degrees != 0) return paint_turned(*this, rgb, canvas(target), background);
  cv::Mat from = rgb(source);
  cv::Mat to = canvas(target);
  // Flipping is slow for three channels, so it is done on the smaller of the two.
  const bool flips = flip_x || flip_y;
  const bool flips_first = flips && from.total() < to.total();
  const int axes = flip_y ? (flip_x ? -1 : 0) : 1;
  if (flips_first) {
    cv::Mat flipped;
    cv::flip(from, flipped, axes);
    from = flipped;
  }
  if (resampling == Resampling::kAntialiased) {
    resize_antialiased(from, to);
  } else {
    cv::resize(from, to, to.size(), 0, 0, cv::INTER_LINEAR);
  }
  if (flips && !flips_first) cv::flip(to, to, axes);
}

Tile draw_tile(const TileRequest& request, const InputOptions& input, const AugmentOptions& augment,
               RandomStream& random) {
  Tile tile{.flip_x = random.uniform() < augment.horizontal_flip,
            .flip_y = random.uniform() < augment.vertical_flip,
            .resampling = input.resampling};
  const double height_share = random.uniform(augment.crop, 1);
  const double width_share = random.uniform(augment.crop, 1);
  const cv::Rect crop =
      random_part({request.origin.x, request.origin.y, request.original.width, request.original.height},
                  height_share, width_share, random);
  const ImageSize fitted =
      shrink_to_fit(resized_size({crop.height, crop.width}, input, request.scale), request.canvas);
  const double zoom = std::exp(random.uniform(std::log(augment.zoom.front()), std::log(augment.zoom.back())));
  const ImageSize zoomed{scaled(fitted.height, zoom), scaled(fitted.width, zoom)};
  tile.target = {0, 0, std::min(zoomed.width, request.window.width),
                 std::min(zoomed.height, request.window.height)};
  tile.source = random_part(crop, 1.0 * tile.target.height / zoomed.height,
                            1.0 * tile.target.width / zoomed.width, random);
  tile.degrees = draw_degrees(augment, random);
  // OpenCV warps no image with a longer side.
  if (const cv::Rect reach = reach_of(tile); std::max(reach.width, reach.height) >= SHRT_MAX)
    tile.degrees = 0;
  return tile;
}

}  // namespace frcnn
