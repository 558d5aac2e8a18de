#pragma once

#include <chrono>
#include <stop_token>

#include "detection/device/context.h"
#include "detection/train/training_job.h"

namespace frcnn {

class World;

struct TimeTrial {
  const TrainingJob& job;  // whose config awaits timing
  const TensorMap& weights;
  const DeviceContext& context;
  World& world;                                 // connected
  std::chrono::steady_clock::time_point began;  // when the run's minutes started
  std::stop_token stop;
};

// The steps that fill the rest of train.minutes, with their validations; the same on every rank. It times
// steps and a few validation images on a copy of the model, and so changes nothing that the run will use.
int steps_for_minutes(const TimeTrial& trial);

}  // namespace frcnn
