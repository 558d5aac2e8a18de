#pragma once

#include "ops/box.h"

namespace frcnn {

constexpr int kMaxLevels = 5;
constexpr int kMaxAnchorShapes = 16;

// The anchors of one feature map. Anchor `(y * width + x) * shape_count + shape` is `shapes[shape]` moved by
// (x * stride_x, y * stride_y), which is also the order of a channels-last head's outputs.
struct AnchorLevel {
  int height;
  int width;
  int stride_y;
  int stride_x;
  int shape_count;
  Box shapes[kMaxAnchorShapes];

  FRCNN_HOST_DEVICE int count() const { return height * width * shape_count; }

  FRCNN_HOST_DEVICE Box at(int y, int x, int shape) const {
    const auto left = static_cast<float>(x * stride_x);
    const auto top = static_cast<float>(y * stride_y);
    const Box& box = shapes[shape];
    return {box.x1 + left, box.y1 + top, box.x2 + left, box.y2 + top};
  }

  FRCNN_HOST_DEVICE Box at(int index) const {
    const int cell = index / shape_count;
    return at(cell / width, cell % width, index % shape_count);
  }
};

// All anchors of one canvas, finest level first. Small enough to be a kernel's argument.
struct AnchorGrid {
  int level_count;
  AnchorLevel levels[kMaxLevels];
};

// One anchor of a grid; a row of an int32 [..., 4] tensor. Padding has level -1.
struct AnchorPlace {
  int level;
  int y;
  int x;
  int shape;
};

}  // namespace frcnn
