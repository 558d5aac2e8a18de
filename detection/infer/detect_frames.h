#pragma once

#include <functional>
#include <future>
#include <map>

#include "data/images.h"
#include "detection/infer/detector.h"

namespace frcnn {

struct FrameSource {
  size_t count = 0;
  std::function<InputImage(size_t index)> read;  // on any thread, and for several frames at once
};

// Holds frames until they are released, while other threads read the few after the last that was asked for.
class ReadAhead {
 public:
  explicit ReadAhead(FrameSource source) : source_(std::move(source)) {}

  const InputImage& at(size_t index);  // throws what reading it threw
  void release(size_t index) { frames_.erase(index); }

 private:
  FrameSource source_;
  size_t started_ = 0;
  std::map<size_t, std::shared_future<InputImage>> frames_;
};

// Returns whether to go on. The detections are in pixels of the full image.
using FrameUse =
    std::function<bool(size_t index, const InputImage& frame, std::vector<Detection> detections)>;

// The one loop of inference. It calls `use` for each frame, in order, and throws an error of reading when its
// frame is due. Nearby frames of one canvas run together, so none is padded further than it would be alone.
void detect_frames(const Detector& detector, const FrameSource& source, const FrameUse& use);

}  // namespace frcnn
