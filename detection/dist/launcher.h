#pragma once

#include "detection/config/config.h"

namespace frcnn {

// Runs this process's own command line as `ranks` ranks, and returns their exit status or throws the error
// that ended them. The first SIGINT or SIGTERM is passed on, and a second kills the ranks. No rank outlives
// this call or this process.
int launch_ranks(int ranks, const DistOptions& options);

}  // namespace frcnn
