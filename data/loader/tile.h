#pragma once

#include <opencv2/core/mat.hpp>

#include "data/dataset/options.h"
#include "data/dataset/shape.h"
#include "ops/box.h"
#include "ops/random.h"

namespace frcnn {

// A part of an image, and where it lands on a canvas. Both are whole pixels, so boxes follow them exactly.
struct Tile {
  cv::Rect source;
  cv::Rect target;
  bool flip_x = false;
  bool flip_y = false;

  Box view() const;  // `target`

  // In canvas pixels, clipped to the target.
  Box place(const Box& annotated) const;

  // Likewise, but not clipped. A flip mirrors the points and leaves their order alone.
  SharedShape place_shape(const SharedShape& annotated) const;

  // Of the part of `annotated` that lies in an image of size `original`; 0 if there is none.
  float visible_share(const Box& annotated, ImageSize original) const;

  void paint(const cv::Mat& rgb, cv::Mat& canvas) const;
};

struct TileRequest {
  ImageSize original;
  ImageSize canvas;
  double scale;      // the step's
  ImageSize window;  // What the zoom makes larger than this is cut off, at a random place.
  cv::Point origin;  // of `original`, where that is a part of the image
};

// Draws a crop, a zoom and the flips. The target starts at the origin.
Tile draw_tile(const TileRequest& request, const InputOptions& input, const AugmentOptions& augment,
               RandomStream& random);

}  // namespace frcnn
