#pragma once

#include "detection/config/network.h"
#include "detection/io/tensor_file.h"

namespace frcnn {

// How `tensors` first departs from `specs`, as in "'x' is missing"; empty if they are float32 and have
// exactly those names and shapes.
std::string find_mismatch(const TensorMap& tensors, const std::vector<TensorSpec>& specs);

}  // namespace frcnn
