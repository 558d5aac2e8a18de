#pragma once

#include "detection/eval/evaluation.h"

namespace frcnn {

struct ScoreRequest {
  std::string results_file;
  std::vector<std::string> overrides;
  std::vector<std::string> data;
  std::string split;                  // by default val, or the only one
  std::optional<int> max_detections;  // by default COCO's limit, or all where an image has more objects
  std::optional<double> min_score;    // see EvaluationSettings::outcome_threshold
  std::string iou = "boxes";          // a name in kMeasures
  std::string report_file;            // written unless it is empty
};

// `frcnn score`
Evaluation score_results(const ScoreRequest& request);

}  // namespace frcnn
