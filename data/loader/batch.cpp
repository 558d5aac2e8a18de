#include "data/loader/batch.h"

#include "data/loader/mask_bitmaps.h"

namespace frcnn {

BatchLayout::BatchLayout(const BatchShape& batch_shape) : shape(batch_shape) {
  const auto place = [this]<typename T>(BatchField<T>& field, size_t row_size) {
    constexpr size_t kAlignment = 256;
    field = {bytes, row_size};
    bytes += (shape.images * row_size * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  };
  place(image_sizes, 1);
  place(keys, 1);
  place(truth_counts, 1);
  place(truth_boxes, shape.max_boxes);
  place(truth_labels, shape.max_boxes);
  place(truth_weights, shape.max_boxes);
  place(known_classes, 1 + shape.classes);
  place(anchor_places, shape.anchor_samples);
  place(anchor_labels, shape.anchor_samples);
  place(anchor_targets, shape.anchor_samples);
  place(anchor_weights, shape.anchor_samples);
  place(mask_bitmaps, shape.targets.masks ? shape.max_boxes : 0);
  place(mask_bytes, shape.targets.masks ? mask_bytes_for(shape.max_boxes) : 0);
  place(keypoints, static_cast<size_t>(shape.max_boxes) * shape.targets.keypoints);
  place(moments, shape.targets.rotated ? shape.max_boxes : 0);
  place(pixels, size_t{3} * shape.canvas.height * shape.canvas.width);
}

}  // namespace frcnn
