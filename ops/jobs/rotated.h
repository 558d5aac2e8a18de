#pragma once

#include <cstdint>

#include "ops/rotated_box.h"

namespace frcnn {

// The IoU of each box of `first` with each of `second` in the same group.
struct RotatedIouJob {
  int groups;
  int rows;
  int columns;
  const RotatedBox* first;   // [groups, rows]
  const RotatedBox* second;  // [groups, columns]
  float* ious;               // [groups, rows, columns]

  FRCNN_HOST_DEVICE int64_t pairs() const { return int64_t{groups} * rows * columns; }
  FRCNN_HOST_DEVICE void write(int64_t row, int column) const {
    ious[row * columns + column] = iou(first[row], second[row / rows * columns + column]);
  }
};

}  // namespace frcnn
