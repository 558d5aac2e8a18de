#pragma once

#include "detection/eval/results.h"

namespace frcnn {

// COCO's object keypoint similarity, as pycocotools computes it. Every result must have a keypoint for each
// sigma.
Overlap keypoint_similarity(std::vector<double> sigmas);

// A box without corners is its own rotated box. For a crowd, the share of the detection that lies inside it.
double rotated_iou(const Result& result, const Object& object);

}  // namespace frcnn
