#pragma once

#include "ops/anchor_grid.h"
#include "ops/options.h"
#include "ops/types.h"

// The ops that choose among boxes.

namespace frcnn {

struct KeptBoxes {
  at::Tensor indices;  // [G, K] int64, best first; rows from `counts` on are padding
  at::Tensor counts;   // [G] int32
};

// Greedy NMS within each of G groups: a box goes if its IoU with a better survivor is above `iou`. Of equal
// scores the lower index is the better.
//
// boxes:  [G, K, 4] float32, or float64 on the CPU
// scores: [G, K] of any floating type
// counts: [G] int32, the real rows of each group
KeptBoxes batched_nms(const at::Tensor& boxes, const at::Tensor& scores, const at::Tensor& counts,
                      double iou);

// The RPN's dense outputs as boxes: each level's best anchors are decoded and clipped, NMS runs within each
// level, and the best `options.count` of all levels remain. Ties go to the lower level and anchor index.
//
// heads:       one for each level, [N, C, H, W] channels-last, of any floating type. With A shapes a cell,
//              channel a is a logit and channels A + 4a to A + 4a + 3 are its deltas; channels from 5A on are
//              unused.
// image_sizes: [N, 2] int32, each image's height and width within the canvas
Proposals propose(const std::vector<at::Tensor>& heads, const AnchorGrid& grid, const at::Tensor& image_sizes,
                  const ProposalOptions& options);

// Matches the proposals and the true boxes themselves to the ground truth, and draws each image's training
// ROIs. `keys` is [N] int64: an image's draw depends on its key alone, and is the same on every device.
SampledRois sample_rois(const Proposals& proposals, const GroundTruth& truth, const at::Tensor& keys,
                        const RoiSamplerOptions& options, CoderWeights coder = kRoiCoder);

// Each proposal decoded with the one box of its row of `head`, and clipped. It has no autograd.
Proposals apply_deltas(const HeadOutput& head, const Proposals& proposals, const at::Tensor& image_sizes);

// [G, K, M] float32: the IoUs of the rows of RotatedBox in `first`, [G, K, 6] float32, with those in
// `second`, [G, M, 6].
at::Tensor rotated_ious(const at::Tensor& first, const at::Tensor& second);

// The rotated box of each proposal, for all classes.
struct RotatedCandidates {
  at::Tensor moments;    // [N, K, kMomentCount] float32; undefined for upright boxes
  at::Tensor overlaps;   // [N, K, K] float32, which NMS and voting then take in place of upright IoUs
  at::Tensor qualities;  // [N, K] float32, from 0 to 1, by which the scores are multiplied
};

// The box head's outputs as detections: softmax, decoding, clipping, the score threshold, NMS within each
// class, the best `options.max_detections` of all classes, and box voting.
//
// head:        N * K rows, each with a logit for the background and then one for each class
// image_sizes: [N, 2] int32, each image's height and width within the canvas
DetectionBatch select_detections(const HeadOutput& head, const Proposals& proposals,
                                 const at::Tensor& image_sizes, const DetectionOptions& options,
                                 const RotatedCandidates& rotated = {});

}  // namespace frcnn
