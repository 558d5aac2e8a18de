#include "data/loader/example.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>

#include "common/trace.h"
#include "data/geometry.h"
#include "data/loader/anchor_targets.h"

namespace frcnn {
namespace {

constexpr float kMinBoxSide = 0.01F;  // in canvas pixels

struct Transform {
  ImageSize original;
  ImageSize resized;
  bool flip_x;
  bool flip_y;

  Box operator()(const Box& annotated) const {
    Box box = clip(rescale(annotated, original, resized), resized);
    const auto width = static_cast<float>(resized.width);
    const auto height = static_cast<float>(resized.height);
    if (flip_x) box = {width - box.x2, box.y1, width - box.x1, box.y2};
    if (flip_y) box = {box.x1, height - box.y2, box.x2, height - box.y1};
    return box;
  }
};

// Only an image that stands in for an unreadable one can be too large for its canvas.
ImageSize shrink_to_fit(ImageSize size, ImageSize canvas) {
  const double factor = std::min({1.0, 1.0 * canvas.height / size.height, 1.0 * canvas.width / size.width});
  return {std::max(1, static_cast<int>(size.height * factor)),
          std::max(1, static_cast<int>(size.width * factor))};
}

void write_pixels(const cv::Mat& rgb, const Transform& transform, const HostBatch& batch, int image) {
  const BatchLayout& layout = batch.layout;
  cv::Mat target(transform.resized.height, transform.resized.width, CV_8UC3,
                 layout.pixels.row(batch.buffer, image).data(), size_t{3} * layout.shape.canvas.width);
  // Flipping is slow for three channels, so it is done on the smaller of the two images.
  const bool flips = transform.flip_x || transform.flip_y;
  const int axes = transform.flip_y ? (transform.flip_x ? -1 : 0) : 1;
  if (flips && rgb.total() < target.total()) {
    cv::Mat flipped;
    cv::flip(rgb, flipped, axes);
    cv::resize(flipped, target, target.size(), 0, 0, cv::INTER_LINEAR);
  } else {
    cv::resize(rgb, target, target.size(), 0, 0, cv::INTER_LINEAR);
    if (flips) cv::flip(target, target, axes);
  }
  layout.image_sizes.row(batch.buffer, image)[0] = transform.resized;
}

struct Truth {
  std::vector<Box> boxes;
  std::vector<Box> ignored_regions;
};

Truth write_truth(const std::vector<Object>& objects, const Transform& transform,
                  const std::vector<float>& class_weights, const HostBatch& batch, int image) {
  const std::span boxes = batch.layout.truth_boxes.row(batch.buffer, image);
  const std::span labels = batch.layout.truth_labels.row(batch.buffer, image);
  const std::span weights = batch.layout.truth_weights.row(batch.buffer, image);
  Truth truth;
  int count = 0;
  for (const Object& object : objects) {
    const Box box = transform(object.box());
    if (!(box.width() >= kMinBoxSide && box.height() >= kMinBoxSide)) continue;
    boxes[count] = box;
    labels[count] = object.ignored() ? -1 : object.label + 1;
    weights[count] = class_weights.at(object.label);
    (object.ignored() ? truth.ignored_regions : truth.boxes).push_back(box);
    ++count;
  }
  std::ranges::fill(boxes.subspan(count), Box{});
  std::ranges::fill(labels.subspan(count), 0);
  std::ranges::fill(weights.subspan(count), 0.0F);
  batch.layout.truth_counts.row(batch.buffer, image)[0] = count;
  return truth;
}

void write_anchors(const std::vector<AnchorSample>& samples, const HostBatch& batch, int image) {
  const BatchLayout& layout = batch.layout;
  constexpr AnchorSample kPadding{.place = {.level = -1}};
  for (int row = 0; row < layout.shape.anchor_samples; ++row) {
    const bool is_real = row < std::ssize(samples);
    const AnchorSample& sample = is_real ? samples[row] : kPadding;
    layout.anchor_places.row(batch.buffer, image)[row] = sample.place;
    layout.anchor_labels.row(batch.buffer, image)[row] = sample.positive ? 1 : 0;
    layout.anchor_targets.row(batch.buffer, image)[row] = sample.target;
    layout.anchor_weights.row(batch.buffer, image)[row] = is_real ? 1 : 0;
  }
}

}  // namespace

void write_example(const ExampleSource& source, const ExampleOptions& options, const HostBatch& batch,
                   int image) {
  RandomStream random(source.key);
  const ImageSize canvas = batch.layout.shape.canvas;
  const ImageSize original{source.rgb.rows, source.rgb.cols};
  const Transform transform{
      .original = original,
      .resized = shrink_to_fit(resized_size(original, options.input, source.scale), canvas),
      .flip_x = random.uniform() < options.augment.horizontal_flip,
      .flip_y = random.uniform() < options.augment.vertical_flip};
  batch.layout.keys.row(batch.buffer, image)[0] = random.bits();
  Stage stage("resize and flip", Lane::kLoader);
  write_pixels(source.rgb, transform, batch, image);
  stage.next("targets");
  const Truth truth = write_truth(source.objects, transform, options.class_weights, batch, image);

  const AnchorGrid grid = make_anchor_grid(canvas, options.anchors);
  std::vector<AnchorLabel> labels =
      label_anchors(grid, truth.boxes, truth.ignored_regions, options.anchor_sampler);
  write_anchors(sample_anchors(grid, std::move(labels), truth.boxes, options.anchor_sampler, random), batch,
                image);
}

void divide_anchor_weights(const HostBatch& batch, bool by_sampled, int ranks) {
  const BatchShape& shape = batch.layout.shape;
  const std::span weights(batch.layout.anchor_weights.row(batch.buffer, 0).data(),
                          static_cast<size_t>(shape.images) * shape.anchor_samples);
  const int64_t anchors = by_sampled ? std::ranges::count(weights, 1.0F) : std::ssize(weights);
  for (float& weight : weights) weight /= static_cast<float>(std::max<int64_t>(anchors, 1) * ranks);
}

}  // namespace frcnn
