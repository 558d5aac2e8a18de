#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset/detection.h"
#include "detection/device/context.h"
#include "detection/io/model_file.h"

namespace frcnn {

struct FoldedModel;

// What to tell a user whose device has too little memory.
constexpr const char* kInferenceRemedy = "lower input.short_side and input.max_side, or test.proposals.count";

struct RgbImage {
  const uint8_t* pixels;  // contiguous [height, width, 3]
  ImageSize size;
};

// From the pixels of one size of an image to those of another.
void rescale(std::vector<Detection>& detections, ImageSize from, ImageSize to);

// Inference. The header is free of torch. Several threads may call it at once; on a GPU they take turns.
class Detector {
 public:
  // Detections under the score `shown_from`, which the caller drops, may get empty masks.
  Detector(const Model& model, const DeviceContext& context, double shown_from = 0);
  // For validation between training steps: it runs on the caller's stream, without graphs.
  Detector(std::unique_ptr<const FoldedModel> model, int batch_size);
  ~Detector();

  // Of the image as a whole, best first. Tiles, NMS across classes and pasting masks are left to
  // `detect_frames`.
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
