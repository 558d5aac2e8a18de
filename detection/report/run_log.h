#pragma once

#include <chrono>
#include <climits>
#include <functional>
#include <optional>
#include <set>

#include "common/files.h"
#include "detection/eval/evaluation.h"
#include "detection/report/metrics_file.h"
#include "detection/report/progress.h"

namespace frcnn {

struct ValidationLosses {
  int images = 0;  // None were taken if 0.
  LossTerms terms;
};

// What a training run shows on the console and writes to metrics.jsonl and TensorBoard.
class RunLog {
 public:
  // Keeps the folder's rows up to `resumed_step`, and none if that is 0, since the later steps will be done
  // again. So will a validation after `validated_at`.
  RunLog(const fs::path& folder, int resumed_step, int total_steps, int validated_at = INT_MAX);
  RunLog(const RunLog&) = delete;
  RunLog& operator=(const RunLog&) = delete;
  ~RunLog();

  // Cheap enough for every step: it redraws a terminal's bar a few times a second, and elsewhere prints a
  // line every ten seconds.
  void progress(const StepRecord& record);

  // Each has reached both files when it returns, if they can be written.
  void record(const StepRecord& record);
  void record_validation(int step, const Evaluation& evaluation, const ValidationLosses& losses = {});

  // A lost log never ends a run: an error of `write` becomes a warning, once for each cause.
  void try_to_write(const std::function<void()>& write);

  const fs::path& metrics_file() const { return metrics_file_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Moment {
    int step;
    Clock::time_point time;
  };

  void append(const MetricsRow& row);
  std::optional<double> seconds_left(Moment now) const;

  fs::path metrics_file_;
  fs::path events_file_;
  int total_steps_;
  bool on_terminal_;
  std::optional<Moment> first_progress_;  // The pace is measured from here, which leaves out the start-up.
  Clock::time_point last_shown_;
  std::optional<double> latest_ap_;
  std::set<std::string> failures_;
};

}  // namespace frcnn
