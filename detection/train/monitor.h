#pragma once

#include <chrono>

#include "detection/report/run_log.h"
#include "detection/train/result_queue.h"
#include "detection/train/training_job.h"

namespace frcnn {

// Watches the steps' results: averages them for the log, and notices a run that starves or diverges.
class Monitor {
 public:
  // `log` is null on the ranks that keep none.
  Monitor(const TrainingJob& job, const Schedule& schedule, std::vector<std::string> loss_names, RunLog* log)
      : job_(job), schedule_(schedule), loss_names_(std::move(loss_names)), log_(log) {}

  // `waited_seconds` is the loader's total so far. RunError after a long row of skipped steps.
  void observe(const std::vector<StepResult>& results, double waited_seconds);

  // Leaves the time since the last result out of the speed, as after a validation.
  void restart_clock() { last_time_ = Clock::now(); }

  // Whether the latest steps were skipped. A single one is not counted: fp16 skips one now and then by
  // design.
  bool is_diverging() const { return latest_.skipped_in_a_row > 1; }

  // RunError if the run is ending while it diverges.
  void check_final_step() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Totals {
    int steps = 0;
    int applied_steps = 0;
    std::vector<double> losses;  // of the applied steps
    double gradient_norm = 0;
    double seconds = 0;
    double waited_seconds = 0;
  };

  StepRecord average(const StepResult& latest) const;
  void warn_if_starved();
  [[noreturn]] void stop_diverged(const StepResult& result) const;

  const TrainingJob& job_;
  const Schedule& schedule_;
  std::vector<std::string> loss_names_;
  RunLog* log_;
  Totals window_;  // since the last row of the log
  Totals run_;
  Clock::time_point last_time_ = Clock::now();
  double last_waited_seconds_ = 0;
  StepResult latest_;
  bool has_warned_ = false;
};

}  // namespace frcnn
