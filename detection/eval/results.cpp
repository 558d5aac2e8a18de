#include "detection/eval/results.h"

#include <cmath>

#include "common/error.h"
#include "common/log.h"
#include "data/dataset/run_lengths.h"

namespace frcnn {
namespace {

bool is_valid(const Result& result) {
  return std::isfinite(result.width + result.height + result.score) && result.width >= 0 &&
         result.height >= 0;
}

std::string shape_fields(const Shape& shape, const std::vector<int>& keypoint_order) {
  std::string text;
  if (shape.mask) text = R"(,"segmentation":)" + runs_json(shape.mask->runs, shape.mask->image);
  std::vector<Keypoint> keypoints = keypoint_order.empty() ? shape.keypoints : std::vector<Keypoint>();
  for (const int point : keypoint_order)
    keypoints.push_back(point < 0 ? Keypoint{} : shape.keypoints.at(point));
  std::vector<std::string> points, corners;
  for (const auto& [at, score] : keypoints) points.push_back(fmt::format("{},{},{}", at.x, at.y, score));
  for (const Point at : shape.corners) corners.push_back(fmt::format("[{},{}]", at.x, at.y));
  if (!points.empty()) text += fmt::format(R"(,"keypoints":[{}])", join(points, ","));
  if (!corners.empty()) text += fmt::format(R"(,"corners":[{}])", join(corners, ","));
  return text;
}

}  // namespace

SplitResults to_results(const Split& split, const std::vector<ClassInfo>& classes,
                        const SplitDetections& detections) {
  if (detections.size() != split.images.size()) {
    throw RunError("there are detections for {} images, but split '{}' has {}", detections.size(), split.name,
                   split.images.size());
  }
  SplitResults results(detections.size());
  size_t invalid = 0;
  for (size_t image = 0; image < detections.size(); ++image) {
    results[image].reserve(detections[image].size());
    for (const auto& [box, score, label, shape] : detections[image]) {
      if (label < 0 || static_cast<size_t>(label) >= classes.size()) {
        throw RunError("a detection has label {}, but there are {} classes", label, classes.size());
      }
      const Result result{box.x1, box.y1, double{box.x2} - box.x1, double{box.y2} - box.y1, score,
                          label,  shape};
      if (is_valid(result)) {
        results[image].push_back(result);
      } else {
        ++invalid;
      }
    }
  }
  if (invalid > 0) log_warning("left out {} detections that are inverted or not finite", invalid);
  return results;
}

void write_results(const fs::path& file, const Split& split, const std::vector<ClassInfo>& classes,
                   const SplitResults& results, const std::vector<int>& keypoint_order) {
  AtomicFile output(file);
  output.write("[");
  const char* separator = "\n";
  for (size_t image = 0; image < results.size(); ++image) {
    const std::string image_id = split.images[image].id.json();
    std::string text;
    for (const Result& result : results[image]) {
      text += fmt::format(R"({}{{"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"score":{}{}}})",
                          separator, image_id, classes[result.label].id.json(), result.x, result.y,
                          result.width, result.height, result.score,
                          result.shape ? shape_fields(*result.shape, keypoint_order) : "");
      separator = ",\n";
    }
    output.write(text);
  }
  output.write("\n]\n");
  output.commit();
}

}  // namespace frcnn
