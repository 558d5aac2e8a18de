#pragma once

#include "detection/deploy/onnx/boxes.h"
#include "detection/deploy/onnx/input.h"
#include "detection/deploy/onnx/layers.h"
#include "detection/heads/cascade.h"
#include "detection/heads/mask_head.h"
#include "detection/io/model_file.h"

// The heads in ONNX's operators. Each has a file with the name of its own in detection/heads/.

namespace frcnn {

// ForwardPass's counterpart, for one image of the batch.
struct OnnxPass {
  OnnxLayers& layers;
  const Network& network;
  const Model& model;
  const OnnxInput& input;
  const std::vector<OnnxValue>& maps;  // of the whole batch
  int image;
  OnnxBoxes proposals;
  OnnxBoxes detections;  // `max_detections` rows in canvas pixels, whose groups are the labels
  OnnxValue masks;       // [max_detections, M, M]; empty without that head
};

struct OnnxRois {
  OnnxValue boxes;   // [R, 4]
  OnnxValue scores;  // [R]; kNoScore marks padding
  OnnxValue pooled;  // [R, C, size, size]
  OnnxValue order;   // [R] int64: the box that each ROI is; empty if they keep their order
};

// `heads` has one for each level: [1, A, H, W] and [1, 4A, H, W].
OnnxBoxes add_proposals(const OnnxPass& pass, const std::vector<OnnxHead>& heads);

// The ROIs may come in another order than `list`.
OnnxRois add_pooling(const OnnxPass& pass, const OnnxBoxes& list, const RoiAlignOptions& options);

OnnxBoxes add_detections(const OnnxPass& pass, const BoxHead& stage, const OnnxHead& head,
                         const OnnxRois& rois);

void add_head(OnnxPass& pass, const BoxHead& box_head);
void add_head(OnnxPass& pass, const Cascade& cascade);
void add_head(OnnxPass& pass, const MaskHead& mask_head);

}  // namespace frcnn
