#pragma once

#include "detection/dist/world.h"

namespace frcnn {

struct RankRequest {
  std::string device = "auto";
  int gpus = 0;  // The ranks to start on this machine; 0 takes whatever a launcher has started.
};

constexpr const char* kGpusHelp = "Run as this many processes on this machine, one for each GPU";

// Runs `body` on each rank of the job, with the name of that rank's device, and returns the exit status. A
// process that starts ranks only supervises them. With several ranks, a failure of any of them ends the
// process of each, without returning. `body` must destroy the CUDA graphs that it makes.
int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body);

}  // namespace frcnn
