#pragma once

#include "detection/io/model_file.h"

namespace frcnn {

// A Faster, Mask, Keypoint or Cascade R-CNN of detectron2, from its .pth or .pkl file and its YAML config.
// `overrides` are of our keys. `classes_file` has one class name a line, and may be empty.
Model import_detectron2(const fs::path& weights, const fs::path& config_file,
                        const std::vector<std::string>& overrides, const fs::path& classes_file);

}  // namespace frcnn
