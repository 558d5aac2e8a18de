#pragma once

#include "common/files.h"
#include "detection/config/config.h"

namespace frcnn {

// A config as the command line names it.
struct ConfigCall {
  std::string name_or_path;  // empty for the config of the run that is resumed
  std::vector<std::string> overrides;
  std::vector<std::string> data;  // none leaves data.path alone
};

struct RunConfig {
  Config config;
  std::string
      shipped;  // for the run to save: a line with the name of the shipped config under it, then its YAML
};

RunConfig fresh_config(const ConfigCall& call);

// For continuing the run in `folder`, or starting it there. Where the shipped config has changed since the
// run began, the run's values take its place; what the user's own files and overrides say still wins.
RunConfig resumed_config(const ConfigCall& call, const fs::path& folder);

}  // namespace frcnn
