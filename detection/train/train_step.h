#pragma once

#include <optional>

#include "detection/dist/gradient_reducer.h"
#include "detection/model/graph_cache.h"
#include "detection/model/losses.h"
#include "detection/train/batch_feeder.h"
#include "detection/train/parameters.h"
#include "detection/train/schedule.h"

namespace frcnn {

// Forward pass, backward pass and update. The same code runs on the CPU, eagerly on a GPU, and under capture.
class TrainStep {
 public:
  // `config.train` has been through `resolve_optimizer`. With a `world`, which must be connected, each rank
  // brings its share of the batch, and all end the step with the same weights and the same result.
  TrainStep(const Config& config, int class_count, const TensorMap& weights, const Placement& placement,
            World* world = nullptr);

  // Queues one step without waiting for it. The result, which the next step overwrites, is float64 on the
  // device: the LossTerm values, the UpdateScalar values, and the number of ranks that gave `asks_to_stop`.
  const at::Tensor& operator()(const StepInput& input, const StepRates& rates, bool asks_to_stop = false);

  // The first half of a step: writes, or adds to, the parameters' gradients for one part of a batch.
  Losses differentiate(const DeviceBatch& part, bool adds);

  Parameters& parameters() { return parameters_; }
  int graph_count() const { return graphs_.graph_count(); }

 private:
  enum class Overlap { kOff, kWrite, kAdd };  // what the leaves' hooks do with a gradient

  void prepare_reducer();
  void compute(const StepInput& input);
  at::Tensor scaled_total(const Losses& losses) const;
  Losses differentiate_and_sum(const DeviceBatch& part, bool adds);
  void share_results();

  Config config_;
  Placement placement_;
  Network network_;
  UpdateRule rule_;
  Parameters parameters_;
  at::Tensor result_;
  World* world_;  // null for a single rank
  std::optional<GradientReducer> reducer_;
  Overlap overlap_ = Overlap::kOff;
  GraphCache graphs_;
};

}  // namespace frcnn
