#pragma once

#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// The objects that the network meets at once: in an image, or under input.tile in a tile.
struct Density {
  int most = 0;
  int usual = 0;  // that 99% of the images do not exceed
};

Density measure_density(const std::vector<const Split*>& splits, const InputOptions& input);

}  // namespace frcnn
