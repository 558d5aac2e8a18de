#include "detection/model/device_batch.h"

#include <algorithm>

namespace frcnn {

DeviceBatch::DeviceBatch(const at::Tensor& buffer, const BatchLayout& layout, int first_image, int images)
    : canvas(layout.shape.canvas) {
  const auto view = [&]<typename T>(const BatchField<T>& field, at::ScalarType type,
                                    std::vector<int64_t> shape) {
    const auto row_bytes = static_cast<int64_t>(field.row_size * sizeof(T));
    shape.insert(shape.begin(), images);
    return buffer.narrow(0, static_cast<int64_t>(field.offset) + first_image * row_bytes, images * row_bytes)
        .view(type)
        .view(shape);
  };
  const int64_t boxes = layout.shape.max_boxes;
  const int64_t samples = layout.shape.anchor_samples;
  pixels = view(layout.pixels, at::kByte, {canvas.height, canvas.width, 3});
  image_sizes = view(layout.image_sizes, at::kInt, {2});
  keys = view(layout.keys, at::kLong, {});
  truth = {.boxes = view(layout.truth_boxes, at::kFloat, {boxes, 4}),
           .labels = view(layout.truth_labels, at::kInt, {boxes}),
           .weights = view(layout.truth_weights, at::kFloat, {boxes}),
           .counts = view(layout.truth_counts, at::kInt, {}),
           .known_classes = view(layout.known_classes, at::kByte, {1 + layout.shape.classes})};
  if (layout.shape.targets.masks) {
    truth.mask_bitmaps = view(layout.mask_bitmaps, at::kInt, {boxes, kMaskBitmapWords});
    truth.mask_bytes = view(layout.mask_bytes, at::kByte, {static_cast<int64_t>(layout.mask_bytes.row_size)});
  }
  if (const int points = layout.shape.targets.keypoints; points > 0)
    truth.keypoints = view(layout.keypoints, at::kFloat, {boxes, points, 3});
  if (layout.shape.targets.rotated) truth.moments = view(layout.moments, at::kFloat, {boxes, kMomentCount});
  anchors = {.places = view(layout.anchor_places, at::kInt, {samples, 4}),
             .labels = view(layout.anchor_labels, at::kFloat, {samples}),
             .deltas = view(layout.anchor_targets, at::kFloat, {samples, 4}),
             .weights = view(layout.anchor_weights, at::kFloat, {samples})};
}

PixelStatistics pixel_statistics(const InputOptions& options) {
  PixelStatistics statistics{};
  std::ranges::copy(options.mean, statistics.mean.begin());
  std::ranges::copy(options.std, statistics.std.begin());
  return statistics;
}

}  // namespace frcnn
