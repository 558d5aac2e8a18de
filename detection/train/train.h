#pragma once

#include <chrono>
#include <memory>
#include <stop_token>

#include "detection/device/context.h"
#include "detection/eval/measure.h"
#include "detection/train/request.h"
#include "detection/train/run_state.h"

namespace frcnn {

class World;

struct TrainSummary {
  fs::path folder;  // on rank 0, as is the best model in `state`
  RunState state;
  int total_steps = 0;
  bool is_finished = false;           // at the end of its schedule or its patience, and not stopped
  Measure measure = Measure::kBoxes;  // of the APs in `state`
};

// Starts or resumes a run. The header is free of torch.
class Training {
 public:
  // Reads the dataset and the weights, and locks the run's folder. A wrong config, dataset or checkpoint is
  // refused before any file is written. `world` must outlive it.
  Training(const TrainRequest& request, const Recipe& recipe, const DeviceContext& context, World& world);
  ~Training();

  // Once. After a request to stop, from any thread, it saves a checkpoint and returns.
  TrainSummary run(const std::stop_token& stop);

 private:
  struct Start;
  TrainSummary run_on_device(const std::stop_token& stop);

  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  TrainRequest request_;
  DeviceContext context_;
  World& world_;
  TrainingJob job_;
  std::unique_ptr<Start> start_;
};

}  // namespace frcnn
