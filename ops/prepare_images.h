#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "ops/box.h"

namespace frcnn {

// A pixel becomes (value / 255 - mean) / std, in RGB order.
struct PixelStatistics {
  std::array<float, 3> mean;
  std::array<float, 3> std;
};

// Training: `canvases` is [N, H, W, 3] uint8, with image n in the top left `image_sizes[n]` (int32 height and
// width). Returns [N, 3, H, W] channels-last of `type`, normalised, and zero outside each image.
at::Tensor normalize_canvases(const at::Tensor& canvases, const at::Tensor& image_sizes,
                              const PixelStatistics& statistics, at::ScalarType type);

// Inference: `image` is [H, W, 3] uint8. It is resized in float (bilinear, half-pixel, no antialiasing),
// normalised, and padded with zeros. Returns [1, 3, canvas.height, canvas.width] channels-last of `type`.
at::Tensor resize_and_normalize(const at::Tensor& image, ImageSize resized, ImageSize canvas,
                                const PixelStatistics& statistics, at::ScalarType type);

}  // namespace frcnn
