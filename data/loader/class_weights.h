#pragma once

#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

// Class weights by inverse frequency, or by the effective number of samples (Cui et al., 2019).

namespace frcnn {

// One weight for each class. The scheme's weights have a mean of 1 over the split's boxes, which keeps the
// balance with the background; the factors given by name come on top.
std::vector<float> class_weights(const Split& split, const std::vector<ClassInfo>& classes,
                                 const ClassWeightOptions& options);

}  // namespace frcnn
