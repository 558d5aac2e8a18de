#include "data/loader/tile.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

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

}  // namespace

Box Tile::view() const { return as_box(target); }

Box Tile::place(const Box& annotated) const {
  const auto moved = [](const Box& box, const cv::Point2f& by) {
    return Box{box.x1 + by.x, box.y1 + by.y, box.x2 + by.x, box.y2 + by.y};
  };
  const ImageSize size{target.height, target.width};
  Box box = clip(rescale(moved(annotated, -source.tl()), {source.height, source.width}, size), size);
  const cv::Size2f extent = target.size();
  if (flip_x) box = {extent.width - box.x2, box.y1, extent.width - box.x1, box.y2};
  if (flip_y) box = {box.x1, extent.height - box.y2, box.x2, extent.height - box.y1};
  return moved(box, target.tl());
}

SharedShape Tile::place_shape(const SharedShape& annotated) const {
  const cv::Rect2d from = source, to = target;
  return transform_shape(annotated, [&from, &to, this](Point at) {
    const double x = (at.x - from.x) * (to.width / from.width);
    const double y = (at.y - from.y) * (to.height / from.height);
    return Point{to.x + (flip_x ? to.width - x : x), to.y + (flip_y ? to.height - y : y)};
  });
}

float Tile::visible_share(const Box& annotated, ImageSize original) const {
  const float area = clip(annotated, original).area();
  return area > 0 ? intersection(annotated, as_box(source)) / area : 0;
}

void Tile::paint(const cv::Mat& rgb, cv::Mat& canvas) const {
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
  cv::resize(from, to, to.size(), 0, 0, cv::INTER_LINEAR);
  if (flips && !flips_first) cv::flip(to, to, axes);
}

Tile draw_tile(const TileRequest& request, const InputOptions& input, const AugmentOptions& augment,
               RandomStream& random) {
  Tile tile{.flip_x = random.uniform() < augment.horizontal_flip,
            .flip_y = random.uniform() < augment.vertical_flip};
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
  return tile;
}

}  // namespace frcnn
