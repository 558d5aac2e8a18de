#pragma once

#include "common/files.h"
#include "detection/eval/evaluation.h"

namespace frcnn {

struct ReportInput {
  std::string title;
  fs::path metrics;  // a run's metrics.jsonl, or empty for a report without training curves
  const Split& split;
  const std::vector<ClassInfo>& classes;
  const SplitResults& results;
  const Evaluation& evaluation;  // of those results
  int bit_depth;                 // as for `read_image`
  std::vector<int> limbs;        // as in Skeleton
};

// Atomically writes one HTML file that needs no other. It reads only the few images that it shows, and names
// any that cannot be read in its place.
void write_report(const fs::path& file, const ReportInput& input);

// Parts of the report.
// The confusion matrix as a card. Of many classes it shows those with the most errors, and sums the others.
std::string confusion_table_html(const Evaluation& evaluation);

// Charts of precision, recall, F1 and the counts over the score threshold, pooled and for each class.
std::string threshold_charts_html(const Evaluation& evaluation);

// The images with the most mistakes, embedded, under their objects and detections; empty if none has any.
std::string worst_images_html(const ReportInput& input);

// Cut-outs of the first suspect labels; empty if there are none.
std::string suspect_labels_html(const ReportInput& input);

}  // namespace frcnn
