#pragma once

#include "detection/config/recipe.h"

namespace frcnn {

// What one call of training asks for.
struct TrainRequest {
  std::string config;  // a file or a shipped config; may be empty for a run that is resumed
  std::vector<std::string> overrides;
  std::vector<std::string> data;  // none leaves data.path alone
  fs::path folder;                // Empty makes a numbered one under runs/.
  bool resume = false;            // Continues the run in `folder`, or starts it there.
  fs::path profile;               // where to write a trace, unless empty

  bool continues_a_run() const;
};

// For a run that is continued, its saved config takes the place of the shipped one, which may have changed
// since. The call's own files and overrides go on top, so a job can be requeued with the same command.
Recipe recipe_of(const TrainRequest& request);

}  // namespace frcnn
