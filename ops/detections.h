#pragma once

#include "ops/options.h"
#include "ops/types.h"

namespace frcnn {

// The box head's outputs as detections: softmax, decoding, clipping, the score threshold, NMS within each
// class, and the best `options.max_detections` of all classes.
//
// logits:      [N * K, 1 + classes], of any floating type; column 0 is background
// deltas:      [N * K, 4 * (1 + classes)], of the same type
// image_sizes: [N, 2] int32, each image's height and width within the canvas
DetectionBatch select_detections(const at::Tensor& logits, const at::Tensor& deltas,
                                 const Proposals& proposals, const at::Tensor& image_sizes,
                                 const DetectionOptions& options);

}  // namespace frcnn
