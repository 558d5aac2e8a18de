#include "detection/infer/detect_frames.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <optional>

#include "common/parallel.h"
#include "data/images/tiles.h"
#include "detection/config/limits.h"
#include "detection/infer/merge.h"
#include "detection/infer/paste.h"

namespace frcnn {
namespace {

// How far a batch looks for frames, all of which are held meanwhile.
constexpr size_t kMostHeldFrames = 32;
constexpr size_t kMostHeldPixels = 100'000'000;

using Found = std::map<size_t, Findings>;

float complete_from(const std::vector<Detection>& detections, const Detector& detector) {
  const TestOptions& test = detector.config().test;
  const int most = std::clamp(test.proposals.count / kProposalsPerObject, 1, test.detections.max_detections);
  return std::ssize(detections) >= most ? detections[most - 1].score : 0;
}

bool is_seen_whole(const Frame& frame, const Detector& detector) {
  return !frame.rgb.empty() && tile_size(frame.size(), detector.input()) == frame.size();
}

void suppress_across_classes(std::vector<Detection>& detections, const TestOptions& test) {
  if (test.nms_across_classes)
    suppress_overlaps(detections, test.detections.nms_iou, /*across_classes=*/true);
}

// `rgb` is the image of size `full`, reduced by `scale`. Nothing if a stop is requested.
std::optional<TileLevel> detect_in_level(const cv::Mat& rgb, ImageSize full, float scale,
                                         const Detector& detector, const std::stop_token& stop,
                                         Findings& findings) {
  const auto in_full_image = [&](const Box& box, const cv::Point2f& corner) {
    return Box{(box.x1 + corner.x) * scale, (box.y1 + corner.y) * scale, (box.x2 + corner.x) * scale,
               (box.y2 + corner.y) * scale};
  };
  const auto box_of = [](const cv::Size2f& size) { return Box{0, 0, size.width, size.height}; };
  const std::vector<cv::Rect> parts = cover_with_tiles({rgb.rows, rgb.cols}, detector.input());
  TileLevel level{in_full_image(box_of(rgb.size()), {})};
  while (level.tiles.size() < parts.size()) {
    if (stop.stop_requested()) return std::nullopt;
    std::vector<cv::Mat> pixels;
    std::vector<RgbImage> batch;
    for (size_t index = level.tiles.size(); index < parts.size() && std::ssize(batch) < detector.batch_size();
         ++index)
      batch.push_back(
          {pixels.emplace_back(rgb(parts[index]).clone()).data, {parts[index].height, parts[index].width}});
    for (std::vector<Detection>& found : detector.detect_batch(batch)) {
      const cv::Rect& part = parts[level.tiles.size()];
      // The coarser levels are full of objects that are not theirs to find.
      if (scale == 1)
        findings.complete_from = std::max(findings.complete_from, complete_from(found, detector));
      suppress_across_classes(found, detector.config().test);  // as an ONNX graph does
      for (Detection& detection : found)
        transform(detection, [&](const Box& box) { return in_full_image(box, part.tl()); });
      paste_masks(found, full, detector.config().test.mask_pasting);
      level.tiles.push_back({in_full_image(box_of(part.size()), part.tl()), std::move(found)});
    }
  }
  return level;
}

std::optional<Findings> detect_in_tiles(const Frame& frame, const Detector& detector,
                                        const std::stop_token& stop) {
  Findings findings;
  std::vector<TileLevel> levels;
  cv::Mat rgb = frame.rgb;
  for (const ImageSize size : tile_levels(frame.size(), detector.input())) {
    if (!levels.empty()) {
      cv::Mat halved;  // the rounded mean of each 2 x 2 pixels
      cv::resize(rgb(cv::Rect(0, 0, 2 * size.width, 2 * size.height)), halved, {size.width, size.height}, 0,
                 0, cv::INTER_AREA);
      rgb = halved;
    }
    std::optional<TileLevel> level =
        detect_in_level(rgb, frame.size(), static_cast<float>(1 << levels.size()), detector, stop, findings);
    if (!level) return std::nullopt;
    levels.push_back(std::move(*level));
  }
  findings.detections = merge_tiles(levels);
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

void detect_frames(const Detector& detector, const FrameSource& source, const FrameUse& use,
                   const std::stop_token& stop) {
  ReadAhead frames(source);
  Found found;
  for (size_t index = 0; index < source.count; frames.release(index++)) {
    const Frame& frame = frames.at(index);
    Findings findings;
    if (is_seen_whole(frame, detector)) {
      if (!found.contains(index)) run_batch_from(index, source.count, detector, frames, found);
      findings = std::move(found.extract(index).mapped());
    } else if (!frame.rgb.empty()) {
      std::optional<Findings> merged = detect_in_tiles(frame, detector, stop);
      if (!merged) return;
      findings = std::move(*merged);
    }
    suppress_across_classes(findings.detections, detector.config().test);
    if (frame.size() != frame.full) rescale(findings.detections, frame.size(), frame.full);
    paste_masks(findings.detections, frame.full, detector.config().test.mask_pasting);
    if (!use(index, frame, std::move(findings))) return;
  }
}

}  // namespace frcnn
