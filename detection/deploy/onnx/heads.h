#pragma once

#include <functional>

#include "detection/deploy/onnx/boxes.h"
#include "detection/deploy/onnx/input.h"
#include "detection/deploy/onnx/layers.h"
#include "detection/heads/cascade.h"
#include "detection/heads/keypoint_head.h"
#include "detection/heads/mask_head.h"
#include "detection/heads/rotated_head.h"
#include "detection/io/model_file.h"

// The heads in ONNX's operators. Each has a file with the name of its own in detection/heads/.

namespace frcnn {

// The last box stage's results for its R ROIs, and each of the G classes.
struct OnnxCandidates {
  OnnxValue rois;    // [R, 4]
  OnnxValue hidden;  // what its predictor reads
  OnnxValue planes;  // [4, G, R]
  OnnxValue scores;  // [G, R]
};

// ForwardPass's counterpart, for one image of the batch.
struct OnnxPass {
  OnnxLayers& layers;
  const Network& network;
  const Model& model;
  const OnnxInput& input;
  const std::vector<OnnxValue>& maps;  // of the whole batch
  int image;
  std::optional<double> min_score;  // under which detections become padding
  OnnxBoxes proposals;
  OnnxCandidates candidates;
  OnnxBoxes detections;  // D = `max_detections` rows in canvas pixels, whose groups are the labels
  // Each of these is empty without its head.
  OnnxValue masks;      // [D, M, M]
  OnnxValue keypoints;  // [D, P, 3], in canvas pixels
  OnnxValue corners;    // [D, 4, 2], likewise
};

struct OnnxRois {
  OnnxValue boxes;   // [R, 4]
  OnnxValue scores;  // [R]; kNoScore marks padding
  OnnxValue pooled;  // [R, C, size, size]
  OnnxValue order;   // [R] int64: the box that each ROI is; empty if they keep their order
};

// `heads` has one for each level: [1, A, H, W] and [1, 4A, H, W].
OnnxBoxes add_proposals(const OnnxPass& pass, const std::vector<OnnxHead>& heads);

OnnxValue widened(const OnnxValue& boxes, float margin);  // [R, 4], on each side by that share of their size

// The ROIs may come in another order than `list`. Their boxes do not include the margin.
OnnxRois add_pooling(const OnnxPass& pass, const OnnxBoxes& list, const RoiAlignOptions& options);

// Sets the pass's candidates, and unless a rotated head follows its detections.
void finish_boxes(OnnxPass& pass, const BoxHead& stage, const OnnxHead& head, const OnnxRois& rois);
void set_detections(OnnxPass& pass, const OnnxBoxes& best);  // with its `min_score`

// A head's output for each detection, [D, ...sides]; zero for padding. It pools `boxes`, which are [D, 4].
using DescribeOnnxRows =
    std::function<OnnxValue(const OnnxValue& pooled, const OnnxValue& labels, const OnnxValue& boxes)>;
OnnxValue describe_detections(const OnnxPass& pass, const OnnxValue& boxes, const RoiAlignOptions& pooling,
                              const Ints& sides, const DescribeOnnxRows& describe);

// [R, P, 3] for [R, P, side * side] logits over [R, 4] boxes: see detection/heads/keypoint_peaks.h.
OnnxValue find_peaks(const KeypointHead& head, const Config& config, const OnnxValue& logits,
                     const OnnxValue& boxes);

void add_head(OnnxPass& pass, const BoxHead& box_head);
void add_head(OnnxPass& pass, const Cascade& cascade);
void add_head(OnnxPass& pass, const MaskHead& mask_head);
void add_head(OnnxPass& pass, const KeypointHead& head);
void add_head(OnnxPass& pass, const RotatedHead& head);

}  // namespace frcnn
