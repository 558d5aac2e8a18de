#pragma once

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// data.holdout_by, with `auto` resolved.
HoldoutBy holdout_rule(const DataOptions& options);

// Moves a seeded part of `train` into a new split `val`, and logs that. The part follows from the files'
// names and boxes, so it is the same wherever the dataset lies and whether or not its images were looked
// for.
Split take_holdout(Split& train, const DataOptions& options);

}  // namespace frcnn
