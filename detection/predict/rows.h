#pragma once

#include "detection/predict/sources.h"

namespace frcnn {

// What `predict` says about one image or frame.
struct Row {
  const std::string& path;
  const Picture& picture;
  const std::vector<Detection>& detections;
  const std::vector<ClassInfo>& classes;
};

std::string to_json(const Row& row);  // on one line, without its end
std::string to_text(const Row& row);  // whole lines; none for a fault

}  // namespace frcnn
