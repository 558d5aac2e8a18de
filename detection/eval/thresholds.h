#pragma once

#include "detection/eval/evaluation.h"
#include "detection/eval/matching.h"

namespace frcnn {

// What keeping one detection adds to an OperatingPoint that has all the higher scores.
struct Verdict {
  double score;
  int label;
  bool is_correct;
  bool is_surplus;  // Its image already has as many detections of its class as objects.
};

// Of the matches of one image that count at IoU 0.5.
std::vector<Verdict> verdicts_of(const std::vector<Match>& matches, const std::vector<Object>& objects);

// `ranked` is by falling score, and `objects` is the number to be found. It leaves `shared` alone.
Thresholds sweep_thresholds(const std::vector<Verdict>& ranked, int objects);
OperatingPoint operating_point(double score_threshold, const std::vector<Verdict>& ranked, int objects);

}  // namespace frcnn
