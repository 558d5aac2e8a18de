#pragma once

#include "detection/eval/evaluation.h"
#include "detection/eval/matching.h"

// Error analysis, with kinds of error after TIDE (Bolya et al., 2020).

namespace frcnn {

struct JudgedResult {
  int result;            // an index into the image's results
  int Outcomes::* kind;  // `correct`, or the error
};

struct ImageErrors {
  Outcomes outcomes;
  std::vector<JudgedResult> judged;    // the detections that count
  std::vector<bool> found;             // for each object
  std::vector<Confusion> confusions;   // Each object and each detection is in exactly one.
  std::vector<SuspectLabel> suspects;  // without their image
};

// Explains the matches that reach `min_score`. `no_class` is the label for no object, or no detection.
ImageErrors analyse_errors(const std::vector<Object>& objects, const std::vector<Result>& results,
                           const std::vector<Match>& matches, double min_score, int no_class,
                           const Overlap& overlap = kBoxIou);

}  // namespace frcnn
