#pragma once

#include "ops/options.h"
#include "ops/types.h"

// The losses of a stage and their gradient, in one pass. Neither function has autograd.

namespace frcnn {

struct StageLosses {
  at::Tensor terms;  // [2] float32, or float64 from float64: the loss on the classes, and on the boxes
  // Of their sum times the loss scale, by the head's values; undefined unless those need one.
  at::Tensor gradient;
};

struct LossRule {
  BoxLoss box = BoxLoss::kL1;
  at::Tensor scale;  // a float64 scalar on the device; may be undefined
  // A positive ROI's class should get 1 - quality * (1 - IoU of its predicted box), at least 0, and the
  // background the rest. No gradient passes through that IoU.
  float quality = 0;
  float box_weight = 1;  // of the ROIs' box loss
};

// Binary cross-entropy of each sampled anchor's logit, and the box loss of the positive ones.
StageLosses anchor_losses(const HeadOutput& head, const AnchorTargets& anchors, const LossRule& rule);

// The ROIs' weights are divided by `factor`, and with `counts_rois` also by the number of real ROIs.
struct RoiDivisor {
  double factor = 1;
  bool counts_rois = false;
};

// Cross-entropy of each ROI's logits, and the box loss of the positive ones. With GroundTruth's
// `known_classes`, the softmax of a background ROI leaves out the classes that are unknown in its image.
StageLosses roi_losses(const HeadOutput& head, const SampledRois& rois, RoiDivisor divisor,
                       const LossRule& rule, const at::Tensor& known_classes = {});

}  // namespace frcnn
