#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/dataset/detection.h"
#include "detection/io/model_file.h"

namespace frcnn {

struct FoldedModel;

struct RgbImage {
  const uint8_t* pixels;  // contiguous [height, width, 3]
  ImageSize size;
};

// Inference. The header is free of torch. Several threads may call it at once; on a GPU they take turns.
class Detector {
 public:
  // `device` is auto, cpu, cuda or cuda:N.
  Detector(const Model& model, const std::string& device);
  // For validation between training steps: it runs on the caller's stream, without graphs.
  Detector(std::unique_ptr<const FoldedModel> model, int batch_size);
  ~Detector();

  // Of the image as a whole, best first. Tiles and NMS across classes are left to `detect_frames`.
  std::vector<Detection> detect(const uint8_t* rgb, ImageSize size) const;

  // The images have one canvas. They run in several passes if they do not fit the device at once.
  std::vector<std::vector<Detection>> detect_batch(std::span<const RgbImage> images) const;

  int batch_size() const;  // the most images that it pays to run together
  ImageSize canvas_of(ImageSize image) const;
  const Config& config() const;
  const InputOptions& input() const { return config().input; }
  const FoldedModel& model() const;
  bool is_on_gpu() const;
  int graph_count() const;

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace frcnn
