#pragma once

#include <opencv2/core/mat.hpp>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"
#include "ops/box.h"
#include "ops/random.h"

namespace frcnn {

// A part of an image, and where it lands on a canvas. Both are whole pixels, so boxes follow them exactly.
struct Tile {
  cv::Rect source;
  cv::Rect target;
  bool flip_x = false;
  bool flip_y = false;
  // After the flips, clockwise about the target's centre. What then leaves the target is cut off, and what
  // enters it comes from around the source.
  double degrees = 0;
  Resampling resampling = Resampling::kBilinear;

  struct Placed {
    Box box;              // in canvas pixels, clipped to the target
    float visible_share;  // of the part of the object that lies in its image; 0 if there is none
  };

  Box view() const;   // `target`
  Axes axes() const;  // from the image to the canvas
  // A turned box is drawn around the object's mask or rotated box, or for want of those around its corners.
  Placed place(const Object& annotated, ImageSize original) const;
  // Not clipped. In a mirror, the keypoints change places as `flip` says, unless that is empty.
  SharedShape place_shape(const SharedShape& annotated, const std::vector<int>& flip = {}) const;
  void paint(const cv::Mat& rgb, cv::Mat& canvas, const cv::Scalar& background) const;
};

struct TileRequest {
  ImageSize original;
  ImageSize canvas;
  double scale;      // the step's
  ImageSize window;  // What the zoom makes larger than this is cut off, at a random place.
  cv::Point origin;  // of `original`, where that is a part of the image
};

// Draws a crop, a zoom, the flips and a turn. The target starts at the origin.
Tile draw_tile(const TileRequest& request, const InputOptions& input, const AugmentOptions& augment,
               RandomStream& random);

}  // namespace frcnn
