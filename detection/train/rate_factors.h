#pragma once

#include "detection/io/pretrained.h"
#include "detection/network/network.h"

namespace frcnn {

using RateFactors = std::map<std::string, double>;  // on the learning rate, by tensor; 1 for any other

// What train.pretrained_lr_factor means for the tensors that `start` has given whole.
RateFactors pretrained_rate_factors(const Network& network, const StartingWeights& start,
                                    const TrainOptions& options);

}  // namespace frcnn
