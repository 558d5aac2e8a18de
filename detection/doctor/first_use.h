#pragma once

#include "detection/device/context.h"

namespace frcnn {

// These run the check of values, with or without training steps, unless this build has passed it on this kind
// of GPU with these libraries before, or FRCNN_SELF_CHECK is 0. Either way, the fast paths that failed are
// given up. RunError if a kernel is wrong. The CPU is not checked. Several threads may call them at once.
// A failed fast path is recorded for later runs only by a caller that `owns_process`.
DeviceContext open_for_training(const std::string& name, bool owns_process = false);
DeviceContext open_for_inference(const std::string& name, bool may_capture);

}  // namespace frcnn
