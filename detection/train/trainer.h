#pragma once

#include <stop_token>

#include "detection/train/monitor.h"
#include "detection/train/run_folder.h"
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
    const DeviceContext& context;
    World& world;
    std::stop_token stop;
  };

  // `min_score` is the model's threshold until the next validation measures one.
  Trainer(const Parts& parts, RunState state, double min_score);

  // To the end of the schedule, of its patience, or until it is stopped. The last checkpoint is on disk when
  // it returns. The caller holds its `turn` on the GPU, which others get between the steps.
  RunState run(std::unique_lock<std::mutex>& turn);

 private:
  using Clock = std::chrono::steady_clock;

  void fit_step();
  void train_one_step();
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
  c10::Device device_;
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
