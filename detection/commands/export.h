#pragma once

#include <optional>

#include "common/files.h"
#include "data/dataset/dataset.h"

namespace frcnn {

struct ExportRequest {
  std::string model;
  std::vector<std::string> overrides;
  std::optional<std::string> format;  // onnx, safetensors or torchvision; by default as `out` ends
  std::string out;                    // For ONNX, by default the model's name with .onnx.
  std::optional<double> min_score;    // These four are as in OnnxOptions.
  std::optional<ImageSize> size;
  std::optional<int> batch;
  bool fp16_weights = false;
};

// `frcnn export`. Returns the file that it has written.
fs::path export_model(const ExportRequest& request);

}  // namespace frcnn
