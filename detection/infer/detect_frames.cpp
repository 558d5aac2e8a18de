#include "detection/infer/detect_frames.h"

#include <algorithm>

#include "common/parallel.h"
#include "data/tiles.h"
#include "detection/infer/merge.h"

namespace frcnn {
namespace {

// How far a batch looks for frames, all of which are held meanwhile.
constexpr size_t kMostHeldFrames = 32;
constexpr size_t kMostHeldPixels = 100'000'000;

using Found = std::map<size_t, Findings>;

float complete_from(const std::vector<Detection>& detections, const Detector& detector) {
  return std::ssize(detections) == detector.config().test.detections.max_detections ? detections.back().score
                                                                                    : 0;
}

bool is_seen_whole(const Frame& frame, const Detector& detector) {
  return !frame.rgb.empty() && tile_size(frame.size(), detector.input()) == frame.size();
}

Findings detect_in_tiles(const Frame& frame, const Detector& detector) {
  const std::vector<cv::Rect> parts = cover_with_tiles(frame.size(), detector.input());
  Findings findings;
  std::vector<View> tiles;
  while (tiles.size() < parts.size()) {
    std::vector<cv::Mat> pixels;
    std::vector<RgbImage> batch;
    for (size_t index = tiles.size(); index < parts.size() && std::ssize(batch) < detector.batch_size();
         ++index)
      batch.push_back({pixels.emplace_back(frame.rgb(parts[index]).clone()).data,
                       {parts[index].height, parts[index].width}});
    for (std::vector<Detection>& found : detector.detect_batch(batch)) {
      const cv::Rect2f part = parts[tiles.size()];
      findings.complete_from = std::max(findings.complete_from, complete_from(found, detector));
      for (auto& [box, score, label] : found)
        box = {box.x1 + part.x, box.y1 + part.y, box.x2 + part.x, box.y2 + part.y};
      tiles.push_back({{part.x, part.y, part.br().x, part.br().y}, std::move(found)});
    }
  }
  const cv::Size2f size = frame.rgb.size();
  std::vector<Detection> large = detector.detect(frame.rgb.data, frame.size());
  findings.detections = merge_tiles(tiles, {{0, 0, size.width, size.height}, std::move(large)});
  suppress_overlaps(findings.detections, detector.config().test.detections.nms_iou, /*across_classes=*/false);
  return findings;
}

void run_batch_from(size_t first, size_t count, const Detector& detector, ReadAhead& frames, Found& found) {
  const ImageSize canvas = detector.canvas_of(frames.at(first).size());
  std::vector<size_t> indices;
  std::vector<RgbImage> batch;
  size_t pixels = 0;
  for (size_t index = first; index < std::min(count, first + kMostHeldFrames); ++index) {
    try {
      const Frame& frame = frames.at(index);
      pixels += frame.rgb.total();
      if (!found.contains(index) && is_seen_whole(frame, detector) &&
          detector.canvas_of(frame.size()) == canvas) {
        indices.push_back(index);
        batch.push_back({frame.rgb.data, frame.size()});
      }
    } catch (const std::exception&) {
      break;  // It is thrown again when that frame is due.
    }
    if (std::ssize(batch) == detector.batch_size() || pixels > kMostHeldPixels) break;
  }
  std::vector<std::vector<Detection>> results = detector.detect_batch(batch);
  for (size_t row = 0; row < indices.size(); ++row)
    found[indices[row]] = {results[row], complete_from(results[row], detector)};
}

}  // namespace

const Frame& ReadAhead::at(size_t index) {
  static const size_t threads = std::clamp(usable_cores(), 2, 8);
  const std::launch policy = source_.count > 1 ? std::launch::async : std::launch::deferred;
  for (; started_ < std::min(index + threads, source_.count); ++started_)
    frames_[started_] = std::async(policy, source_.read, started_);
  return frames_.at(index).get();
}

void detect_frames(const Detector& detector, const FrameSource& source, const FrameUse& use) {
  const TestOptions& test = detector.config().test;
  ReadAhead frames(source);
  Found found;
  for (size_t index = 0; index < source.count; frames.release(index++)) {
    const Frame& frame = frames.at(index);
    Findings findings;
    if (is_seen_whole(frame, detector)) {
      if (!found.contains(index)) run_batch_from(index, source.count, detector, frames, found);
      findings = std::move(found.extract(index).mapped());
    } else if (!frame.rgb.empty()) {
      findings = detect_in_tiles(frame, detector);
    }
    if (test.nms_across_classes)
      suppress_overlaps(findings.detections, test.detections.nms_iou, /*across_classes=*/true);
    for (Detection& detection : findings.detections) detection.box = frame.full_from_read(detection.box);
    if (!use(index, frame, std::move(findings))) return;
  }
}

}  // namespace frcnn
