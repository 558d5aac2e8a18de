#pragma once

#include <vector>

#include "ops/anchor_grid.h"
#include "ops/options.h"
#include "ops/types.h"

namespace frcnn {

// The RPN's dense outputs as boxes: each level's best anchors are decoded and clipped, NMS runs within each
// level, and the best `options.count` of all levels remain. Ties go to the lower level and anchor index.
//
// heads:       one for each level, [N, C, H, W] channels-last, of any floating type. With A shapes a cell,
//              channel a is a logit and channels A + 4a to A + 4a + 3 are its deltas; channels from 5A on are
//              unused.
// image_sizes: [N, 2] int32, each image's height and width within the canvas
Proposals propose(const std::vector<at::Tensor>& heads, const AnchorGrid& grid, const at::Tensor& image_sizes,
                  const ProposalOptions& options);

}  // namespace frcnn
