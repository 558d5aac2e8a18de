#pragma once

#include "ops/options.h"
#include "ops/types.h"

namespace frcnn {

// Matches the proposals and the true boxes themselves to the ground truth, and draws each image's training
// ROIs. `keys` is [N] int64: an image's draw depends on its key alone, and is the same on every device.
SampledRois sample_rois(const Proposals& proposals, const GroundTruth& truth, const at::Tensor& keys,
                        const RoiSamplerOptions& options);

}  // namespace frcnn
