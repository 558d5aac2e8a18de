#pragma once

#include "detection/io/model_file.h"
#include "detection/model/layer_weights.h"

namespace frcnn {

// A model that does not learn, ready to run on a device.
struct FoldedModel {
  // InputError if the weights do not fit the model's config.
  FoldedModel(const Model& model, c10::Device device);

  Config config;
  Placement placement;
  Network network;
  NetworkWeights weights;
};

}  // namespace frcnn
