#pragma once

#include "ops/types.h"

// The ops of the mask head. None has autograd.

namespace frcnn {

struct MaskTargets {
  at::Tensor masks;    // [N, rows, side, side] float32: the share of each cell that the ROI's object covers
  at::Tensor weights;  // [N, rows] float32: the ROI's own, or 0 for background and an object without a mask
};

// For the first `rows` ROIs of each image.
MaskTargets mask_targets(const SampledRois& rois, int rows, const GroundTruth& truth, int side);

// What the head's last layer reads.
struct MaskFeatures {
  // [R, 4 * C, side / 2, side / 2] channels-last: each cell holds the four that it is upsampled to, row by
  // row.
  at::Tensor hidden;
  // [R, C + 1] float32, or float64 beside float64: the weights and the bias of each ROI's class
  at::Tensor classifiers;
};

at::Tensor mask_probabilities(const MaskFeatures& features);  // [R, side, side] float32

struct MaskLoss {
  at::Tensor term;         // [1], in the classifiers' type
  MaskFeatures gradients;  // of it times the loss scale; undefined unless `hidden` needs one
};

// The sum over the ROIs of `weights` times the mean binary cross-entropy. `targets` is [R, side, side]
// float32, `weights` [R] in the classifiers' type, and `loss_scale` a float64 scalar or undefined.
MaskLoss mask_loss(const MaskFeatures& features, const at::Tensor& targets, const at::Tensor& weights,
                   const at::Tensor& loss_scale = {});

}  // namespace frcnn
