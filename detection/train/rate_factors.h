#pragma once

#include "detection/io/pretrained.h"
#include "detection/network/network.h"

namespace frcnn {

using RateFactors = std::map<std::string, double>;  // on the learning rate, by tensor; 1 for any other

// What train.pretrained_lr_factor means for the tensors that `start` has given whole. `auto` also
// scales a new pyramid's laterals in `start`, and their rates, to the backbone's maps.
RateFactors suit_to_pretrained(const Network& network, StartingWeights& start, const TrainOptions& options);

}  // namespace frcnn
