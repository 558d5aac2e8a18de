#pragma once

#include <ATen/core/Tensor.h>

#include "ops/box.h"

// What the ops hand to each other. Every tensor has a fixed shape and lies on the model's device; `counts`
// says how many rows of an image are real, and the others are padding.

namespace frcnn {

struct Proposals {
  at::Tensor boxes;   // [N, K, 4] float32, xyxy in canvas pixels, best first; padding is zero
  at::Tensor counts;  // [N] int32
};

struct GroundTruth {
  at::Tensor boxes;    // [N, G, 4] float32, xyxy in canvas pixels; G >= 1
  at::Tensor labels;   // [N, G] int32, from 1; -1 marks a region to ignore (crowd or difficult)
  at::Tensor weights;  // [N, G] float32, each box's class weight
  at::Tensor counts;   // [N] int32
  // [N, 1 + classes] uint8, by label: 0 where the image may show objects of the class that have no box
  at::Tensor known_classes;
  // These two are undefined for a model without masks.
  at::Tensor mask_bitmaps;  // [N, G, kMaskBitmapWords] int32, rows of MaskBitmap
  at::Tensor mask_bytes;    // [N, any] uint8
  // Each of these is undefined for a model without that head.
  at::Tensor
      keypoints;       // [N, G, P, 3] float32: x and y in canvas pixels, and 1 if it is labelled and in view
  at::Tensor moments;  // [N, G, kMomentCount] float32, rows of BoxMoments
};

struct AnchorTargets {
  at::Tensor places;   // [N, S, 4] int32, rows of AnchorPlace
  at::Tensor labels;   // [N, S] float32
  at::Tensor deltas;   // [N, S, 4] float32
  at::Tensor weights;  // [N, S] float32
};

// A head's logits and deltas, which come from one matrix product.
struct HeadOutput {
  at::Tensor values;  // [rows, width] of any floating type: the logits, the groups of four deltas, padding
  int classes = 0;    // logits in a row: the background and each class, or the RPN's anchors of a cell
  int boxes = 0;      // groups in a row: one for each logit, or one for all
  CoderWeights coder = kRoiCoder;

  void check() const {
    TORCH_CHECK(classes > 0 && (boxes == 1 || boxes == classes) && values.size(1) >= classes + 4 * boxes,
                "a head's rows of ", values.size(1), " cannot hold ", classes, " logits and ", boxes,
                " boxes");
  }
};

// Positives come first, then negatives. Padding is zero in every tensor.
struct SampledRois {
  at::Tensor boxes;    // [N, S, 4] float32, xyxy in canvas pixels
  at::Tensor labels;   // [N, S] int64; 0 is background
  at::Tensor targets;  // [N, S, 4] float32, the matched box as deltas; zero for background
  at::Tensor weights;  // [N, S] float32: the matched box's weight, or 1 for background
  at::Tensor counts;   // [N] int32
  at::Tensor matches;  // [N, S] int64: the matched object's row of GroundTruth; zero for background
};

// Best first. Padding is zero in every tensor.
struct DetectionBatch {
  at::Tensor boxes;    // [N, D, 4] float32, xyxy in canvas pixels
  at::Tensor scores;   // [N, D] float32
  at::Tensor labels;   // [N, D] int32, from 0, without a background class
  at::Tensor counts;   // [N] int32
  at::Tensor moments;  // [N, D, kMomentCount] float32; undefined for upright boxes
};

}  // namespace frcnn
