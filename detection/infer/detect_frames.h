#pragma once

#include <functional>
#include <future>
#include <map>
#include <stop_token>

#include "data/images/images.h"
#include "detection/infer/detector.h"

namespace frcnn {

// One without pixels has no detections.
struct Frame : InputImage {
  Frame(InputImage image = {}) : InputImage(std::move(image)) {}  // NOLINT(google-explicit-constructor)

  std::string fault;   // why it has no pixels
  double seconds = 0;  // into its video
};

struct FrameSource {
  size_t count = 0;
  std::function<Frame(size_t index)> read;  // on any thread, and for several frames at once
};

// Holds frames until they are released, while other threads read the few after the last that was asked for.
class ReadAhead {
 public:
  explicit ReadAhead(FrameSource source) : source_(std::move(source)) {}

  const Frame& at(size_t index);  // throws what reading it threw
  void release(size_t index) { frames_.erase(index); }

 private:
  FrameSource source_;
  size_t started_ = 0;
  std::map<size_t, std::shared_future<Frame>> frames_;
};

struct Findings {
  std::vector<Detection> detections;  // best first, in pixels of the full image
  float complete_from = 0;            // Under this score, a limit may have dropped some.
};

// Returns whether to go on.
using FrameUse = std::function<bool(size_t index, const Frame& frame, Findings found)>;

// The one loop of inference. It calls `use` for each frame, in order, and throws an error of reading when its
// frame is due. Nearby frames of one canvas run together, so none is padded further than it would be alone. A
// frame that is larger than input.tile is seen in tiles, at each of `tile_levels`. Once a stop is requested,
// the loop ends at the next tile, and that frame is not used.
void detect_frames(const Detector& detector, const FrameSource& source, const FrameUse& use,
                   const std::stop_token& stop = {});

}  // namespace frcnn
