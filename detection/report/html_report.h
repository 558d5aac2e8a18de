#pragma once

#include "common/files.h"
#include "detection/eval/evaluation.h"

namespace frcnn {

struct ReportInput {
  std::string title;
  fs::path metrics;  // a run's metrics.jsonl, or empty for a report without training curves
  const Split& split;
  const std::vector<ClassInfo>& classes;
  const SplitDetections& detections;
  const Evaluation& evaluation;  // of those detections
  int bit_depth;                 // as for `read_image`
};

// Atomically writes one HTML file that needs no other. It reads only the few images that it shows, and names
// any that cannot be read in its place.
void write_report(const fs::path& file, const ReportInput& input);

}  // namespace frcnn
