#pragma once

#include "detection/io/model_file.h"

namespace frcnn {

struct ImportRequest {
  std::string weights;
  std::vector<std::string> overrides;
  std::string config;        // empty for detectron2's config.yaml beside the weights
  std::string classes_file;  // may be empty
  std::string out;
};

// `frcnn import`. Returns the model that it has written.
Model import_model(const ImportRequest& request);

}  // namespace frcnn
