#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "data/dataset/skeleton.h"
#include "ops/anchor_grid.h"
#include "ops/mask_bitmap.h"
#include "ops/rotated_box.h"

namespace frcnn {

// What a batch holds for each object beside its box.
struct ShapeTargets {
  static ShapeTargets of(const ShapeKinds& kinds) {
    return {kinds.masks, kinds.rotated, kinds.skeleton.size()};
  }

  bool masks = false;
  bool rotated = false;
  int keypoints = 0;  // P
};

struct KeypointTarget {
  float x, y;     // in canvas pixels
  float is_used;  // 1 if it is labelled and in view; otherwise all three are 0
};

struct BatchShape {
  int images = 0;          // N
  int max_boxes = 0;       // G
  int anchor_samples = 0;  // S
  int classes = 0;         // C
  ImageSize canvas;        // H x W
  ShapeTargets targets;
};

// An array within a batch's buffer, with one row for each image.
template <typename T>
struct BatchField {
  size_t offset = 0;  // in bytes
  size_t row_size = 0;

  std::span<T> row(std::byte* buffer, int image) const {
    return {reinterpret_cast<T*>(buffer + offset) + image * row_size, row_size};
  }
};

// All of a step's input lies in one buffer, so that a single copy takes it to the device.
struct BatchLayout {
  explicit BatchLayout(const BatchShape& batch_shape);

  BatchShape shape;
  BatchField<ImageSize> image_sizes;
  BatchField<uint64_t> keys;  // for drawing the ROIs
  BatchField<int32_t> truth_counts;
  BatchField<Box> truth_boxes;            // [G], in canvas pixels
  BatchField<int32_t> truth_labels;       // [G], from 1; -1 for a region to ignore
  BatchField<float> truth_weights;        // [G]
  BatchField<uint8_t> known_classes;      // [1 + C], by label; 0 leaves a class out of the background's loss
  BatchField<AnchorPlace> anchor_places;  // [S]; padding has level -1
  BatchField<float> anchor_labels;        // [S], 1 or 0
  BatchField<BoxDeltas> anchor_targets;   // [S]
  BatchField<float> anchor_weights;       // [S], with the loss's divisor included; padding has 0
  BatchField<MaskBitmap> mask_bitmaps;    // [G], or empty without masks
  BatchField<uint8_t> mask_bytes;         // likewise; undefined outside the bitmaps
  BatchField<KeypointTarget> keypoints;   // [G, P]
  BatchField<BoxMoments> moments;         // [G], or empty without rotated boxes
  BatchField<uint8_t> pixels;             // [H, W, 3] RGB; undefined outside the image
  size_t bytes = 0;
};

// A filled buffer, which somebody else owns.
struct HostBatch {
  BatchLayout layout;
  std::byte* buffer;
};

}  // namespace frcnn
