#pragma once

#include <stop_token>

#include "detection/dist/ranks.h"
#include "detection/infer/detector.h"

namespace frcnn {

// The detections in each image, as `share_among_ranks` gives them, with progress on a terminal.
// Nothing if a rank has been stopped.
std::optional<std::vector<std::vector<Detection>>> detect_split(World& world, const Detector& detector,
                                                                const Split& split,
                                                                const std::stop_token& stop = {});

// The most that an image of the split can have: test.max_detections for each of its views.
int detection_limit(const Config& config, const Split& split);

}  // namespace frcnn
