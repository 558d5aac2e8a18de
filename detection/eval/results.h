#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "common/files.h"
#include "data/dataset/dataset.h"
#include "data/dataset/detection.h"

namespace frcnn {

using SplitDetections = std::vector<std::vector<Detection>>;  // one entry for each image of the split

// A detection as a COCO results file holds it. Rounding these to float would change ties and thresholds.
struct Result {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  double score = 0;
  int label = 0;  // an index into the dataset's classes
  SharedShape shape;
  bool has_box = true;  // Without one in its file, the box is its shape's bounds.

  // It decides the size range. As in pycocotools, it is the box's even where masks are scored.
  double area() const {
    return has_box || !shape->mask ? width * height : static_cast<double>(shape->mask->runs.area());
  }
};

using SplitResults = std::vector<std::vector<Result>>;  // one entry for each image of the split

// How well a detection covers an object, from 0 to 1: the IoU of boxes or masks, or the similarity of
// keypoints. It is called from several threads at once.
using Overlap = std::function<double(const Result&, const Object&)>;

// As pycocotools computes it. For a crowd, the share of the detection that lies inside it.
// Not `iou` of ops/box.h: areas come from the sizes as written, since (x + width) - x may round differently.
// A lambda, so that an Overlap of it costs one call and not two.
inline constexpr auto kBoxIou = [](const Result& result, const Object& object) -> double {
  const double width =
      std::min(result.x + result.width, object.x + object.width) - std::max(result.x, object.x);
  const double height =
      std::min(result.y + result.height, object.y + object.height) - std::max(result.y, object.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  const double area = result.width * result.height;
  return shared / (object.crowd ? area : area + object.width * object.height - shared);
};

// Leaves out, with a warning, the detections of a diverged model: those that are not finite or are inverted.
SplitResults to_results(const Split& split, const std::vector<ClassInfo>& classes,
                        const SplitDetections& detections);

// Writes COCO results with the dataset's own ids. Reading them back gives exactly `results`. See
// Dataset::keypoints_of_files for `keypoint_order`.
void write_results(const fs::path& file, const Split& split, const std::vector<ClassInfo>& classes,
                   const SplitResults& results, const std::vector<int>& keypoint_order = {});

}  // namespace frcnn
