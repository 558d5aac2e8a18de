#pragma once

#include "detection/config/network.h"
#include "detection/io/tensor_file.h"

namespace frcnn {

// Every tensor of the network: those of `pretrained`, and the others made anew from the seed.
TensorMap initial_weights(const Network& network, TensorMap pretrained, uint64_t seed);

}  // namespace frcnn
