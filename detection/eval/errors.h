#pragma once

#include "detection/eval/evaluation.h"
#include "detection/eval/matching.h"

namespace frcnn {

// See Evaluation::best_f1_score_threshold. `objects` is the number to be found in all images.
std::optional<double> best_f1_threshold(const std::vector<std::vector<Match>>& matches_by_image, int objects);

struct JudgedResult {
  int result;            // an index into the image's results
  int Outcomes::* kind;  // `correct`, or the error
};

struct ImageErrors {
  Outcomes outcomes;
  std::vector<JudgedResult> judged;   // the detections that count
  std::vector<bool> found;            // for each object
  std::vector<Confusion> confusions;  // Each object and each detection is in exactly one.
};

// Explains the matches that reach `min_score`. `no_class` is the label for no object, or no detection.
ImageErrors explain_image(const std::vector<Object>& objects, const std::vector<Result>& results,
                          const std::vector<Match>& matches, double min_score, int no_class);

}  // namespace frcnn
