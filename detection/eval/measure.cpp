#include "detection/eval/measure.h"

#include "data/dataset/splits.h"

namespace frcnn {

std::vector<Measure> measures_of(const ShapeKinds& kinds) {
  std::vector<Measure> measures;
  if (kinds.rotated) measures.push_back(Measure::kRotated);
  if (kinds.masks) measures.push_back(Measure::kMasks);
  if (kinds.keypoints()) measures.push_back(Measure::kKeypoints);
  return measures;
}

size_t count_labelled(const Split& split, Measure measure) {
  if (measure == Measure::kRotated) return count_rotated_boxes(split);
  return measure == Measure::kMasks ? count_masks(split) : count_poses(split);
}

Measure leading_measure(const ShapeKinds& kinds, const Split& split) {
  Measure leading = Measure::kBoxes;
  for (const Measure measure : measures_of(kinds)) {
    if (count_labelled(split, measure) > 0) leading = measure;
  }
  return leading;
}

}  // namespace frcnn
