#pragma once

#include "data/loader/batch.h"
#include "detection/config/config.h"
#include "ops/prepare_images.h"
#include "ops/types.h"

namespace frcnn {

// Some images of a batch, as views of its buffer. BatchLayout describes the fields.
struct DeviceBatch {
  // `buffer` is uint8, on any device.
  DeviceBatch(const at::Tensor& buffer, const BatchLayout& layout, int first_image, int images);

  ImageSize canvas;
  at::Tensor pixels;       // [N, H, W, 3] uint8
  at::Tensor image_sizes;  // [N, 2] int32
  at::Tensor keys;         // [N] int64
  GroundTruth truth;
  AnchorTargets anchors;
};

PixelStatistics pixel_statistics(const InputOptions& options);

struct RandomInput {
  BatchLayout layout;
  at::Tensor buffer;  // uint8, on the CPU
};

// A batch of noise for benchmarks and checks, made by the loader's own code. `images` are the sizes before
// resizing. Each has `boxes` objects, with sides log-uniform from 16 to 600 pixels and ratios from 1:2 to
// 2:1. A mask is the ellipse in its box, and keypoints and rotated boxes come from random points in it.
RandomInput random_input(const Config& config, int class_count, const std::vector<ImageSize>& images,
                         int boxes, uint64_t seed = 0);

}  // namespace frcnn
