#pragma once

#include "detection/doctor/checks.h"
#include "detection/infer/detector.h"

namespace frcnn {

// A small detector in which rounding decides no choice: its proposals are its anchors, and all of them are
// sampled. So a whole step in half precision can be held against one in float64.
Model small_model(const std::vector<std::string>& overrides = {});

// The losses, and then the gradients of the backbone, the pyramid, the RPN and the box head, in float64 on
// the CPU. They are those of the last of three steps that do not learn. `forced` is as in PlanContext.
Tensors step_values(const Model& model, c10::Device device, at::ScalarType type,
                    const PlanKind* forced = nullptr);

// The best scores in an image, from the third time that it is run.
at::Tensor detection_scores(const Detector& detector);

}  // namespace frcnn
