#pragma once

#include <optional>

#include "detection/report/metrics_file.h"

namespace frcnn {

// Each is named STAGE_WHAT_loss, and those of a stage follow each other.
using LossTerms = std::vector<MetricsRow::Value>;
double total_of(const LossTerms& terms);

struct StepRecord {
  int step = 0;  // the number of steps done
  double epoch = 0;
  LossTerms losses;
  double lr = 0;
  double gradient_norm = 0;
  double images_per_s = 0;
  double data_wait_share = 0;
  int skipped_steps = 0;
};

// Progress is shown as AP, and not as the total loss. That can rise while the model improves, since better
// proposals give the box losses more positives to count.
struct Outlook {
  int total_steps = 0;
  std::optional<double> seconds_left;
  std::optional<double> ap;  // of the latest validation
};

// A status line with a bar, for a terminal of this many columns.
std::string progress_bar(const StepRecord& record, const Outlook& outlook, int columns);

// Likewise for work on images that is not training.
std::string work_bar(const std::string& place, double share_done, double images_per_s,
                     std::optional<double> seconds_left, int columns);

// A step's figures in words, for a log file.
std::string progress_line(const StepRecord& record, const Outlook& outlook);

std::string duration_text(std::optional<double> seconds);  // such as 4m05s, or ? if it is unknown

}  // namespace frcnn
