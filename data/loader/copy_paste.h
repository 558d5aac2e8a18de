#pragma once

#include "data/loader/example.h"
#include "ops/random.h"

// Simple Copy-Paste (Ghiasi et al., 2021).

namespace frcnn {

struct Donor {
  cv::Mat rgb;  // of the size of the image that it gives to
  std::vector<TruthRow> objects;
};

// Pastes each of the donor's objects that has a mask with a chance of one half, and adds it to `truth`. The
// objects behind lose what is covered from their masks and boxes, and become regions to ignore if less than
// `min_visible` is left.
void paste_objects(const Donor& donor, cv::Mat rgb, std::vector<TruthRow>& truth, double min_visible,
                   RandomStream& random);

}  // namespace frcnn
