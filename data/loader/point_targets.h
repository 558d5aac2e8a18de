#pragma once

#include "data/loader/example.h"

// The targets that are made of points: keypoints, and the corners of rotated boxes.
namespace frcnn {

// Hidden keypoints are taught too, as in COCO, but not those that the augmentation has moved out of view.
void write_keypoints(const std::vector<TruthRow>& rows, const HostBatch& batch, int image);

// Like an upright box, a rotated one is cut back to the part of it that is in view.
void write_moments(const std::vector<TruthRow>& rows, const HostBatch& batch, int image);

BoxMoments moments_of(const ExactRotatedBox& box);

}  // namespace frcnn
