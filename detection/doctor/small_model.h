#pragma once

#include "detection/doctor/checks.h"
#include "detection/infer/detector.h"

namespace frcnn {

constexpr ImageSize kSmallImage{64, 64};  // It has 341 cells on its five maps.
constexpr int kSmallRuns = 3;             // On a GPU, the third step or inference replays a graph.

// A small detector in which rounding decides no choice: its proposals are its anchors, all of them are
// sampled, and a cascade moves each alike. So a whole step in half precision can be held against one in
// float64.
Model small_model(const std::vector<std::string>& overrides = {});

struct ModelVariant {
  std::string name;
  std::vector<std::string> overrides;  // for `small_model`
};

// Together they have every kind of layer and head that a shipped config has.
std::vector<ModelVariant> checked_variants();

// The best scores in an image, from the last time that it is run.
at::Tensor detection_scores(const Detector& detector);

// The same on the CPU, in the type of test.precision.
at::Tensor detection_scores(const Model& model, PlanContext plans);

// For a `small_model`: the losses, and then the gradients of the backbone, the pyramid, the RPN and each ROI
// head, in float64 on the CPU. They are those of the last of some steps that do not learn.
Tensors step_values(const Model& model, const PlanContext& plans);

}  // namespace frcnn
