#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/detection.h"
#include "detection/io/model_file.h"

namespace frcnn {

// Inference with folded weights, one image at a time, so that no result depends on another image. The header
// is free of torch. `detect` may be called from several threads at once.
class Detector {
 public:
  // `device` is auto, cpu, cuda or cuda:N.
  Detector(const Model& model, const std::string& device);
  ~Detector();

  // `rgb` is contiguous [height, width, 3]. Returns all that passes the config's `test` settings, best first.
  std::vector<Detection> detect(const uint8_t* rgb, ImageSize size) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace frcnn
