#pragma once

#include "detection/io/model_file.h"
#include "detection/model/runner.h"

namespace frcnn {

// A model that does not learn, ready to run on a device.
struct FoldedModel {
  // InputError if the weights do not fit the model's config. Those of the `ready` layers that have a weight
  // of the right type are used in place of new copies. `forced` is as in PlanContext.
  FoldedModel(const Model& model, c10::Device device, NetworkWeights ready = {},
              const PlanKind* forced = nullptr);
  FoldedModel(const FoldedModel&) = delete;
  FoldedModel& operator=(const FoldedModel&) = delete;

  Config config;
  Placement placement;
  Network network;
  NetworkWeights weights;  // A weight that its plan has packed keeps only its shape.
  NetworkRunner runner;
  at::Tensor chosen_columns;  // [1 + classes] bool, from test.classes; undefined if that is empty
};

}  // namespace frcnn
