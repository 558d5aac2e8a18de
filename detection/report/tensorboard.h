#pragma once

#include <string>

#include "detection/report/metrics_file.h"

namespace frcnn {

// An event file is its header followed by any number of events.
std::string tensorboard_header(double time);

// The row's finite values as scalars tagged KIND/NAME.
std::string tensorboard_event(const MetricsRow& row);

}  // namespace frcnn
