#pragma once

#include "detection/deploy/onnx/boxes.h"
#include "detection/deploy/onnx/input.h"
#include "detection/deploy/onnx/layers.h"
#include "detection/io/model_file.h"

// What lies between and after the dense layers, for one image of the batch: the counterparts of `propose`,
// `pool_rois`, `apply_deltas` and `select_detections` in ops/.

namespace frcnn {

struct OnnxRois {
  OnnxValue boxes;   // [R, 4]
  OnnxValue scores;  // [R]; kNoScore marks padding
  OnnxValue pooled;  // [R, C, size, size]
  OnnxValue order;   // [R] int64: the proposal that each ROI is; empty if they keep their order
};

// `heads` has one for each level: [1, A, H, W] and [1, 4A, H, W].
OnnxBoxes add_proposals(OnnxGraph& graph, const std::vector<OnnxHead>& heads, const OnnxInput& input,
                        const Config& config);

// `maps` are those of the whole batch. The ROIs may come in another order than the proposals.
OnnxRois add_pooling(OnnxGraph& graph, const std::vector<OnnxValue>& maps, int image,
                     const OnnxBoxes& proposals, const OnnxInput& input, const ModelOptions& options);

// For a stage whose classes share one box.
OnnxBoxes add_moved_boxes(OnnxGraph& graph, const OnnxHead& head, const OnnxRois& rois,
                          const OnnxInput& input, CoderWeights coder);

// `head` is of the network's last stage. Returns `max_detections` rows in canvas pixels, whose groups are the
// labels.
OnnxBoxes add_detections(OnnxGraph& graph, const OnnxHead& head, const OnnxRois& rois, const OnnxInput& input,
                         const Network& network, const Model& model);

}  // namespace frcnn
