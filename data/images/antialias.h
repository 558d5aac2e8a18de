#pragma once

#include <opencv2/core/mat.hpp>

namespace frcnn {

constexpr int kAntialiasBits = 22;  // of the fixed-point weights

// Resizes uint8 RGB with a triangle filter that widens as the image shrinks. The columns come first, and each
// pass rounds to whole levels, so the result has the bytes of Pillow's BILINEAR. `to` has its size and
// memory.
void resize_antialiased(const cv::Mat& from, cv::Mat to);

}  // namespace frcnn
