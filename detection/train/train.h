#pragma once

#include "common/files.h"
#include "detection/dist/world.h"
#include "detection/io/outputs.h"
#include "detection/train/run_config.h"
#include "detection/train/run_state.h"

namespace frcnn {

struct TrainRequest {
  RunConfig run;
  std::string device = "auto";
  fs::path folder;   // Empty makes a numbered one,
  std::string name;  // with this name.
  bool resume = false;
  fs::path profile;  // where to write a trace, unless empty
  Outputs outputs;   // the trace, if any
};

struct TrainSummary {
  fs::path folder;
  RunState state;
  int total_steps = 0;
  int signal = 0;  // that stopped the run before its end
};

// Starts or resumes a run. A wrong config, dataset or checkpoint is refused before any file is written.
// Only rank 0's summary has the folder and the best model.
TrainSummary train(const TrainRequest& request, World& world);

}  // namespace frcnn
