#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/dataset/options.h"
#include "ops/anchor_grid.h"
#include "ops/random.h"

// The RPN's targets: anchor matching and sampling of Faster R-CNN (Ren et al., 2015).

namespace frcnn {

enum class AnchorLabel : int8_t { kNegative, kPositive, kIgnored };

// One label for each anchor of the grid, level after level. Only the anchors that a box can reach are tested,
// so there is no anchors x boxes matrix. Anchors mostly inside one of `ignored_regions` are never negative.
std::vector<AnchorLabel> label_anchors(const AnchorGrid& grid, std::span<const Box> boxes,
                                       std::span<const Box> ignored_regions,
                                       const AnchorSamplerOptions& options);

struct AnchorSample {
  AnchorPlace place;
  bool positive;
  BoxDeltas target;  // to the box that overlaps the anchor most; zero for a negative
};

// Up to `options.samples` anchors, drawn without replacement, positives first.
std::vector<AnchorSample> sample_anchors(const AnchorGrid& grid, std::vector<AnchorLabel> labels,
                                         std::span<const Box> boxes, const AnchorSamplerOptions& options,
                                         RandomStream& random);

}  // namespace frcnn
