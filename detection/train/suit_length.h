#pragma once

#include "detection/config/config.h"

namespace frcnn {

// Replaces each `auto` that follows from the length of the run: those of the optimizer, and the strength of
// the augmentation. Returns the augmentations that it has turned on, as KEY=VALUE.
std::vector<std::string> suit_length(Config& config, int steps_per_epoch);

// A resumed run keeps those choices, even with a new length, and the steps that it chose for train.minutes.
void keep_length_choices(Config& config, const Config& saved);

}  // namespace frcnn
