#pragma once

#include <set>
#include <string>
#include <vector>

#include "data/check/density.h"
#include "detection/config/config.h"

// The limits on an image's proposals and detections, which must leave room for the densest image.

namespace frcnn {

// TensorRT's limit on TopK, which also keeps NMS under its 5,000 candidates.
constexpr int kMaxFixedCount = 3840;

// The RPN's NMS leaves several proposals on an object, so a limit on them binds before it has been reached.
constexpr int kProposalsPerObject = 2;

// Raises the limits that are too low for `density`, but for the keys that the user has `given`. Returns the
// changes, as KEY=VALUE. Sparse data, such as COCO, changes nothing.
std::vector<std::string> fit_limits(Config& config, const Density& density,
                                    const std::set<std::string>& given);

// A sentence that names the limits of inference which keep the model from finding all objects of the densest
// image, with values that would do. Empty if there is none.
std::string describe_low_limits(const Config& config, const Density& density);

// Raises the limits of inference to those of a model that is fine-tuned.
void keep_higher_limits(Config& config, const TestOptions& model);

}  // namespace frcnn
