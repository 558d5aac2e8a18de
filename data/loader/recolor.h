#pragma once

#include <opencv2/core/mat.hpp>

#include "data/dataset/options.h"
#include "ops/random.h"

namespace frcnn {

struct ColorChange {
  double brightness = 1;  // Multiplies every value.
  double contrast = 1;    // Multiplies the distance from the image's mean luma.
  double saturation = 1;  // Multiplies the distance from the pixel's own luma.
  double hue = 0;         // Turns about the axis of greys; a third takes red to green.

  bool operator==(const ColorChange&) const = default;
};

ColorChange draw_color_change(const ColorJitterOptions& options, RandomStream& random);

// In place, on uint8 RGB. All four are linear, so they take one pass and are rounded and clamped once.
void recolor(cv::Mat rgb, const ColorChange& change);

}  // namespace frcnn
