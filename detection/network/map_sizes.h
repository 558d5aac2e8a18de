#pragma once

#include <vector>

#include "detection/network/tensors.h"

namespace frcnn {

// A layer without a norm that reads a map of a backbone with batch norms: a lateral of the pyramid.
struct MapReader {
  int layer = 0;
  double map_size = 0;  // the root mean square to expect of its input
};

// In the order of their maps, from the finest. It needs no image: a batch norm's output is taken to be
// normal, with the norm's bias as its mean and its weight as its deviation.
std::vector<MapReader> estimate_map_sizes(const Network& network, const TensorMap& weights);

}  // namespace frcnn
