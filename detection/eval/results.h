#pragma once

#include <vector>

#include "common/files.h"
#include "data/dataset/dataset.h"
#include "data/dataset/detection.h"

namespace frcnn {

using SplitDetections = std::vector<std::vector<Detection>>;  // one entry for each image of the split

// A detection as a COCO results file holds it. Rounding these to float would change ties and thresholds.
struct Result {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  double score = 0;
  int label = 0;  // an index into the dataset's classes
};

using SplitResults = std::vector<std::vector<Result>>;  // one entry for each image of the split

// Leaves out, with a warning, the detections of a diverged model: those that are not finite or are inverted.
SplitResults to_results(const Split& split, const std::vector<ClassInfo>& classes,
                        const SplitDetections& detections);

// Writes COCO results with the dataset's own ids. Reading them back gives exactly `to_results`.
void write_results(const fs::path& file, const Split& split, const std::vector<ClassInfo>& classes,
                   const SplitDetections& detections);

}  // namespace frcnn
