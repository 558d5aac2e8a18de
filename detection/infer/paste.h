#pragma once

#include "data/dataset/detection.h"
#include "detection/config/config.h"

namespace frcnn {

// Turns each detection's mask probabilities into runs: the pixels of `image` at whose centres the bilinear
// interpolation, with zeros around the grid, is above a half. No bitmap is made on the way.
void paste_masks(std::vector<Detection>& detections, ImageSize image, MaskPasting pasting);

}  // namespace frcnn
