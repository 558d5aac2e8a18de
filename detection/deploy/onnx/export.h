#pragma once

#include <optional>

#include "detection/io/model_file.h"

namespace frcnn {

struct OnnxOptions {
  // With a size, the input is float32 [batch, 3, height, width], every output gains a batch axis, and the
  // graph keeps to TensorRT's documented limits. Without one, it is a single uint8 [H, W, 3] image of any
  // size.
  std::optional<ImageSize> size;
  int batch = 1;
  bool fp16_weights = false;  // Halves the file. The arithmetic stays in float32.
  // Lower scores become padding. Without it, the graph gives all above test.min_score.
  std::optional<double> min_score;
};

// The whole detector, from pixels to boxes, in standard operators. Atomic.
void export_onnx(const Model& model, const OnnxOptions& options, const fs::path& path);

}  // namespace frcnn
