#pragma once

#include <optional>

#include "detection/config/config.h"

namespace frcnn {

// InputError for an override of how the model is built or trained.
void require_keys_of_inference(const std::vector<std::string>& overrides, const char* command);

// Of --min-score, if it is given: InputError unless it is from 0 to 1, and a warning if the model gives no
// detection that low.
void check_min_score(std::optional<double> min_score, const Config& config);

}  // namespace frcnn
