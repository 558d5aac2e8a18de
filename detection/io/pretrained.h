#pragma once

#include <set>

#include "data/dataset/dataset.h"
#include "detection/config/recipe.h"
#include "detection/io/safetensors.h"

namespace frcnn {

struct StartingWeights {
  TensorMap tensors;                 // all of `list_tensors`
  std::set<std::string> pretrained;  // those of which no part is new
  bool knows_a_class = false;        // so that it can be validated before any training
};

// What `options.weights` provides for a detector of `classes`, checked name by name and shape by shape, and
// the rest made from `seed`. An image classifier gives the backbone. A detector gives everything, but in the
// per-class layers only the weights of the classes that it already knows.
StartingWeights starting_weights(const ModelOptions& options, const std::vector<ClassInfo>& classes,
                                 uint64_t seed);

// As `load_config`. But where the user has named weights, in `weights` or else in model.weights, their
// network, anchors and input replace a shipped config's, so that the call outlasts a change of recipe.
Recipe load_config_for_weights(const std::string& name_or_path, const std::vector<std::string>& overrides,
                               const std::string& weights = {});

}  // namespace frcnn
