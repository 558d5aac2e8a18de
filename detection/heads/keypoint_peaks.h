#pragma once

#include <cmath>

#include "detection/heads/keypoint_head.h"

// From heatmaps to keypoints, for each value of test.keypoint_decoding. All take [R, P, side * side] logits,
// and give [R, P, 3]: x and y as shares of the heatmap, and the score.

namespace at {
class Tensor;
}

namespace frcnn {

at::Tensor mean_around_peaks(const KeypointHead& head, const at::Tensor& logits);

// torchvision and detectron2 resize each heatmap to the pixels of its box, and so does the CPU. A GPU and
// ONNX need fixed shapes, so they compute the resized heatmap on a grid of those pixels, and then at every
// pixel around the grid's best points. That finds the same pixel unless another peak is nearly as high.
struct PixelSearch {
  static constexpr int kWindows = 8;
  static constexpr int kBorder = 2;         // the cells that a bicubic filter reads past the edge
  static constexpr float kOutside = -1e4F;  // added to the grid's points that lie past the box

  PixelSearch(const KeypointHead& head, const InputOptions& input)
      : side(head.side()),
        grid(2 * side),
        reach(1 + static_cast<int>(std::ceil(input.max_side * (0.5 + head.margin()) / (grid - 1)))) {}

  int window() const { return 2 * reach + 1; }

  int side;
  int grid;   // its points along each axis, from the first pixel to the last
  int reach;  // of a window, in pixels to each side: over half of the grid's step in the largest box
};

// `boxes` are [R, 4]. The score is the pixel's probability, with the softmax's sum taken over the heatmap's
// cells.
at::Tensor highest_pixels(const PixelSearch& search, const at::Tensor& logits, const at::Tensor& boxes);
at::Tensor search_highest_pixels(const PixelSearch& search, const at::Tensor& logits,
                                 const at::Tensor& boxes);

}  // namespace frcnn
