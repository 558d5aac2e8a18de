#include "detection/infer/detect_frames.h"

#include <algorithm>

#include "common/parallel.h"

namespace frcnn {
namespace {

// How far a batch looks for frames, all of which are held meanwhile.
constexpr size_t kMostHeldFrames = 32;
constexpr size_t kMostHeldPixels = 100'000'000;

using Found = std::map<size_t, std::vector<Detection>>;

void run_batch_from(size_t first, size_t count, const Detector& detector, ReadAhead& frames, Found& found) {
  const ImageSize canvas = detector.canvas_of(frames.at(first).size());
  std::vector<size_t> indices;
  std::vector<RgbImage> batch;
  size_t pixels = 0;
  for (size_t index = first; index < std::min(count, first + kMostHeldFrames); ++index) {
    try {
      const InputImage& frame = frames.at(index);
      pixels += frame.rgb.total();
      if (!found.contains(index) && detector.canvas_of(frame.size()) == canvas) {
        indices.push_back(index);
        batch.push_back({frame.rgb.data, frame.size()});
      }
    } catch (const std::exception&) {
      break;  // It is thrown again when that frame is due.
    }
    if (std::ssize(batch) == detector.batch_size() || pixels > kMostHeldPixels) break;
  }
  std::vector<std::vector<Detection>> results = detector.detect_batch(batch);
  for (size_t row = 0; row < indices.size(); ++row) found[indices[row]] = std::move(results[row]);
}

}  // namespace

const InputImage& ReadAhead::at(size_t index) {
  static const size_t threads = std::clamp(usable_cores(), 2, 8);
  const std::launch policy = source_.count > 1 ? std::launch::async : std::launch::deferred;
  for (; started_ < std::min(index + threads, source_.count); ++started_)
    frames_[started_] = std::async(policy, source_.read, started_);
  return frames_.at(index).get();
}

void detect_frames(const Detector& detector, const FrameSource& source, const FrameUse& use) {
  ReadAhead frames(source);
  Found found;
  for (size_t index = 0; index < source.count; frames.release(index++)) {
    if (!found.contains(index)) run_batch_from(index, source.count, detector, frames, found);
    const InputImage& frame = frames.at(index);
    std::vector<Detection> detections = std::move(found.extract(index).mapped());
    for (Detection& detection : detections) detection.box = frame.full_from_read(detection.box);
    if (!use(index, frame, std::move(detections))) return;
  }
}

}  // namespace frcnn
