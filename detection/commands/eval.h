#pragma once

#include <stop_token>

#include "detection/device/context.h"
#include "detection/eval/evaluation.h"
#include "detection/io/model_file.h"
#include "detection/io/outputs.h"

namespace frcnn {

class World;

struct EvalRequest {
  std::string model;
  std::vector<std::string> overrides;
  std::vector<std::string> data;    // by default what the model was trained on
  std::string split;                // by default val, or the only one
  std::optional<double> min_score;  // see EvaluationSettings::outcome_threshold
  std::string results_file;         // These two are written unless they are empty.
  std::string report_file;
};

// `frcnn eval`. The constructor reads the model, whose config says how ranks and the device are set up.
class EvalJob {
 public:
  explicit EvalJob(EvalRequest request);

  const Config& config() const { return model_.config; }

  // Only rank 0 gets a result, and none does after a stop.
  std::optional<Evaluation> run(const DeviceContext& device, World& world,
                                const std::stop_token& stop = {}) const;

 private:
  Evaluation report(const Dataset& dataset, const SplitDetections& detections) const;

  EvalRequest request_;
  Outputs outputs_;
  Model model_;
  DataUse data_use_;
};

}  // namespace frcnn
