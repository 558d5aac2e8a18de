#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "detection/eval/results.h"

// Matches detections to objects by the rules of COCO (Lin et al., 2014) and Pascal VOC (Everingham et al.,
// 2010).

namespace frcnn {

enum SizeRange { kAnySize, kSmall, kMedium, kLarge };
constexpr int kSizeRanges = 4;
constexpr int kIouThresholds = 10;  // 0.5, 0.55, ... 0.95

// A criterion is one way to judge detections: COCO has one for each size range and IoU threshold, VOC one.
constexpr int coco_criterion(int size_range, int threshold) {
  return size_range * kIouThresholds + threshold;
}
constexpr int kIou50Criterion = coco_criterion(kAnySize, 0);
constexpr int kVocCriterion = kSizeRanges * kIouThresholds;
using Criteria = std::bitset<kVocCriterion + 1>;

// A detection judged under every criterion. Where it is neither correct nor ignored it is false.
struct Match {
  double score = 0;
  Criteria correct;
  Criteria ignored;
  int label = 0;
  int rank = 0;     // by score among its image's detections of its class, from 0
  int result = 0;   // an index into the image's results
  int object = -1;  // the index of the object that it found under kIou50Criterion
};

// Whether the object has to be found in the size range.
bool counts_in(const Object& object, int size_range);

// The `max_detections` highest scores of each class, ordered by class and rank.
std::vector<Match> match_image(const ImageRecord& image, const std::vector<Result>& results, size_t classes,
                               int max_detections, const Overlap& overlap = kBoxIou);

}  // namespace frcnn
