#pragma once

#include "detection/train/training_job.h"

namespace frcnn {

// Settles the heads for masks, keypoints and rotated boxes: which of them the data can train, the skeleton,
// and the flips that it allows. `given` are the keys that the user has set.
void suit_shapes(TrainingJob& job, const std::set<std::string>& given, bool resumes);

}  // namespace frcnn
