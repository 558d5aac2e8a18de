#pragma once

#include <array>
#include <string>

#include "data/dataset/dataset.h"

namespace frcnn {

// What is compared between a detection and an object. Of a model's heads, the last one ranks its checkpoints.
enum class Measure { kBoxes, kRotated, kMasks, kKeypoints };

struct MeasureWords {
  const char* name;     // for --iou, and in JSON
  const char* kind;     // of AP
  const char* shapes;   // in the plural
  const char* overlap;  // what stands for the IoU
};
inline constexpr std::array<MeasureWords, 4> kMeasures{{
    {"boxes", "box", "boxes", "the IoU of boxes"},
    {"rotated", "rotated", "rotated boxes", "the IoU of rotated boxes"},
    {"masks", "mask", "masks", "the IoU of masks"},
    {"keypoints", "keypoint", "keypoints", "the similarity of keypoints (OKS)"},
}};
inline const MeasureWords& words_for(Measure measure) { return kMeasures.at(static_cast<size_t>(measure)); }
inline const char* name_of(Measure measure) { return words_for(measure).name; }

// The names of the shapes' APs in a run's metrics, in the order of Measure.
inline constexpr std::array kShapeApNames{"rotated_AP", "masks_AP", "keypoints_AP"};

std::vector<Measure> measures_of(const ShapeKinds& kinds);  // beside boxes

// The objects of `split` that have such a shape. `measure` is not kBoxes.
size_t count_labelled(const Split& split, Measure measure);

// The last of them for which `split` has labels, or else kBoxes.
Measure leading_measure(const ShapeKinds& kinds, const Split& split);

}  // namespace frcnn
