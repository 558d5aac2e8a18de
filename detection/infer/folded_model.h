#pragma once

#include "detection/device/context.h"
#include "detection/io/model_file.h"
#include "detection/model/runner.h"

namespace frcnn {

// A model that does not learn, ready to run on a device.
struct FoldedModel {
  // InputError if the weights do not fit the model's config. Those of the `ready` layers that have a weight
  // of the right type are used in place of new copies.
  FoldedModel(const Model& model, const PlanContext& plans, NetworkWeights ready = {});
  FoldedModel(const FoldedModel&) = delete;
  FoldedModel& operator=(const FoldedModel&) = delete;

  Config config;
  Placement placement;
  Network network;
  NetworkWeights weights;  // A weight that its plan has packed keeps only its shape.
  NetworkRunner runner;
  at::Tensor is_chosen;  // [1 + classes] bool, from test.classes; undefined if that is empty
  std::vector<std::vector<int>> lacked_keypoints;  // by label
};

// In the type of test.precision.
PlanContext inference_plans(const Config& config, const DeviceContext& context);

}  // namespace frcnn
