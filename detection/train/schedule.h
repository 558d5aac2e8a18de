#pragma once

#include "detection/config/config.h"

namespace frcnn {

// Replaces `auto` in the learning rate, the weight decay and the weight average's decay by what it stands
// for.
void resolve_optimizer(TrainOptions& options, int steps_per_epoch = 1);

struct StepRates {
  double learning_rate = 0;
  double average_decay = 0;
};

// How long a run is, and what happens when. A step counts from 0; `done` is a number of finished steps.
class Schedule {
 public:
  // `options` has been through `resolve_optimizer`.
  Schedule(TrainOptions options, int steps_per_epoch);

  int total_steps() const { return total_steps_; }
  double epochs(int done) const { return static_cast<double>(done) / steps_per_epoch_; }
  int steps_before_last(double share) const;
  StepRates rates(int step) const;

  bool logs_after(int done) const;
  bool validates_after(int done) const;
  int validations() const { return (total_steps_ - 1) / steps_between_validations() + 1; }

 private:
  double decay_factor(int step) const;
  int steps_between_validations() const;

  TrainOptions options_;
  int steps_per_epoch_;
  int total_steps_;
};

}  // namespace frcnn
