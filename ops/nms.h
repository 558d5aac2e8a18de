#pragma once

#include <ATen/core/Tensor.h>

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

}  // namespace frcnn
