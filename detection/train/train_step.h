#pragma once

#include <optional>

#include "detection/device/context.h"
#include "detection/dist/gradient_reducer.h"
#include "detection/heads/forward_pass.h"
#include "detection/train/batch_feeder.h"
#include "detection/train/parameters.h"
#include "detection/train/result_queue.h"
#include "detection/train/schedule.h"
#include "detection/train/step_graphs.h"

namespace frcnn {

// Forward pass, backward pass and update. The same code runs on the CPU, eagerly on a GPU, and under capture.
class TrainStep {
 public:
  // `config.train` has been through `resolve_optimizer`. With a `world`, which must be connected, each rank
  // brings its share of the batch, and all end the step with the same weights and the same result.
  TrainStep(const Config& config, int class_count, const TensorMap& weights, const PlanContext& plans,
            World* world = nullptr);

  // Finds the passes in which a batch fits a GPU, and sets its memory aside. `batches` has one of each shape,
  // the largest first; nothing is learnt from them. Unless this is called, the first step's batch stands for
  // all. RunError if it cannot fit.
  void fit(const std::vector<StepInput>& batches);
  int passes() const { return passes_; }

  // Queues one step without waiting for it. The result, which the next step overwrites, is float64 on the
  // device, in the layout of result_queue.h.
  const at::Tensor& operator()(const StepInput& input, const StepRates& rates, bool asks_to_stop = false);

  // The first half of a step: writes, or adds to, the parameters' gradients for one part of a batch.
  Losses differentiate(const DeviceBatch& part, bool adds);

  // Runs `work` between two steps, on their stream and in their memory. It must free its tensors.
  void lend_memory(const std::function<void()>& work) { graphs_.lend_memory(work); }

  const Network& network() const { return network_; }
  const NetworkRunner& runner() const { return runner_; }
  NetworkWeights inference_layers() const { return parameters_.inference_layers(network_); }
  Parameters& parameters() { return parameters_; }
  int graph_count() const { return graphs_.count(); }

 private:
  enum class Hooks { kOff, kWrite, kAdd };  // what the leaves' hooks do with a gradient

  void prepare_reducer();
  void warm_up_libraries();
  bool try_to_fit(const std::vector<StepInput>& batches, bool is_last_resort);
  StepGraphs::Work work_on(const StepInput& input);
  void compute(const StepInput& input);
  Losses forward(const DeviceBatch& part) const;
  Losses differentiate_and_sum(const DeviceBatch& part, bool adds);
  void share_results();

  Config config_;
  Placement placement_;
  Network network_;
  UpdateRule rule_;
  Parameters parameters_;
  NetworkRunner runner_;
  at::Tensor result_;
  World* world_;  // null for a single rank
  int passes_;
  bool is_fitted_ = false;
  std::optional<GradientReducer> reducer_;
  Hooks hooks_ = Hooks::kOff;
  struct {
    std::vector<at::Tensor> gradients;
    std::vector<at::Tensor> targets;
  } unstored_;  // until a bucket is complete, so that one kernel takes them all
  StepGraphs graphs_;
};

// In the type of train.precision.
PlanContext training_plans(const Config& config, const DeviceContext& context);

}  // namespace frcnn
