#pragma once

#include "detection/eval/evaluation.h"
#include "detection/eval/matching.h"

namespace frcnn {

using CountBySize = std::array<int, kSizeRanges>;

// The metrics of one class, from its matches by falling score and the number of its objects.
Metrics class_metrics(const std::vector<Match>& ranked, const CountBySize& objects);

// Each metric's mean over the classes that have it.
Metrics mean_over(const std::vector<ClassEvaluation>& classes);

}  // namespace frcnn
