#pragma once

#include <functional>

#include "detection/deploy/onnx/graph.h"

// The IoU and the NMS of rotated boxes, for which ONNX has no operator.
namespace frcnn {

// RotatedBox's fields, which all have one shape.
struct OnnxRotatedBoxes {
  OnnxValue x, y, ux, uy, vx, vy;

  OnnxRotatedBoxes each(const std::function<OnnxValue(const OnnxValue&)>& change) const {
    return {change(x), change(y), change(ux), change(uy), change(vx), change(vy)};
  }
};

// [n, n] for [n] boxes, and 0 wherever `is_wanted`, [n, n] bool, is false. Unless `has_fixed_shapes`, only
// the pairs that lie near each other cost any time.
OnnxValue add_rotated_ious(const OnnxRotatedBoxes& boxes, const OnnxValue& is_wanted, bool has_fixed_shapes);

// [n] bool: the survivors of greedy NMS, given the IoUs of a list that is sorted best first.
OnnxValue add_survivors(const OnnxValue& ious, float most_iou);

}  // namespace frcnn
