#pragma once

#include "detection/train/checkpoint_writer.h"
#include "detection/train/monitor.h"
#include "detection/train/run_state.h"
#include "detection/train/train_step.h"

namespace frcnn {

// The training loop, with its validations and checkpoints. Every rank runs it; rank 0 alone writes.
class Trainer {
 public:
  struct Parts {
    const TrainingJob& job;
    const Schedule& schedule;
    const RunFolder* folder;  // null on the other ranks
    TrainStep& step;
    c10::Device device;
    World& world;
  };

  // `min_score` is the model's threshold until the next validation measures one.
  Trainer(const Parts& parts, RunState state, double min_score);

  // To the end of the schedule, of its patience, or to a stop signal. The last checkpoint is on disk when it
  // returns.
  RunState run();

 private:
  using Clock = std::chrono::steady_clock;

  void fit_step();
  bool goes_on() const;
  void observe(const std::vector<StepResult>& results);
  StepInput next_batch();
  bool validation_is_due() const;
  bool checkpoint_is_due() const;
  bool weights_are_sound();
  Model snapshot() const;
  void validate();
  void record_validation(Model model, const SplitDetections& detections, const ValidationLosses& losses);
  void pass_over_diverged_model();
  void save_progress();
  void save(Model model, bool is_best);

  Parts parts_;
  RunState state_;
  double min_score_;
  int last_step_;  // Brought forward once the ranks have agreed to stop.
  std::unique_ptr<RunLog> log_;
  Monitor monitor_;
  BatchFeeder feeder_;
  ResultQueue results_;
  CheckpointWriter checkpoints_;
  std::exception_ptr validation_error_;  // waits until the step is saved
  int saved_at_;
  Clock::time_point saved_time_ = Clock::now();
};

}  // namespace frcnn
