#pragma once

#include "detection/model/losses.h"
#include "detection/train/batch_feeder.h"
#include "detection/train/graph_cache.h"
#include "detection/train/parameters.h"
#include "detection/train/schedule.h"

namespace frcnn {

// Forward pass, backward pass and update. The same code runs on the CPU, eagerly on a GPU, and under capture.
class TrainStep {
 public:
  // `config.train` has been through `resolve_optimizer`.
  TrainStep(const Config& config, int class_count, const TensorMap& weights, const Placement& placement);

  // Queues one step without waiting for it. The result, which the next step overwrites, is float64 on the
  // device: the LossTerm values and then the UpdateScalar values.
  const at::Tensor& operator()(const StepInput& input, const StepRates& rates);

  // The first half of a step: writes, or adds to, the parameters' gradients for one part of a batch.
  Losses differentiate(const DeviceBatch& part, bool adds);

  Parameters& parameters() { return parameters_; }
  int graph_count() const { return graphs_.graph_count(); }

 private:
  void compute(const StepInput& input);

  Config config_;
  Placement placement_;
  Network network_;
  UpdateRule rule_;
  Parameters parameters_;
  at::Tensor result_;
  GraphCache graphs_;
};

}  // namespace frcnn
