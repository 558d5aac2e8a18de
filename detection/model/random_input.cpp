#include <ATen/ops/zeros.h>
#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>

#include "data/dataset/corners.h"
#include "data/formats/support/masks.h"
#include "data/images/geometry.h"
#include "data/loader/example.h"
#include "detection/model/device_batch.h"
#include "ops/random.h"

namespace frcnn {
namespace {

ImageSize canvas_for(const std::vector<ImageSize>& images, const InputOptions& input) {
  ImageSize largest;
  for (const ImageSize original : images) {
    const ImageSize size = resized_size(original, input);
    largest = {std::max(largest.height, size.height), std::max(largest.width, size.width)};
  }
  return canvas_size(largest);
}

Object random_object(ImageSize image, size_t classes, RandomStream& random) {
  const double side = 16 * std::pow(600.0 / 16, random.uniform());
  const double stretch = std::exp2(random.uniform(-0.5, 0.5));
  const double width = std::min(side * stretch, image.width - 1.0);
  const double height = std::min(side / stretch, image.height - 1.0);
  return {.x = random.uniform(0, image.width - width),
          .y = random.uniform(0, image.height - height),
          .width = width,
          .height = height,
          .label = static_cast<int>(random.below(classes))};
}

SharedShape random_shape(const Object& object, ImageSize image, const ShapeKinds& kinds,
                         RandomStream& random) {
  const auto random_point = [&] {
    return Point{object.x + random.uniform(0, object.width), object.y + random.uniform(0, object.height)};
  };
  Shape shape;
  for (int point = 0; point < kinds.skeleton.size(); ++point)
    shape.keypoints.push_back(random.below(4) == 0 ? Keypoint{} : Keypoint{random_point(), 2});
  if (kinds.rotated)
    shape.corners = corners_of(smallest_rectangle({random_point(), random_point(), random_point()}));
  if (kinds.masks) shape.mask = with_mask(nullptr, {image, {ellipse_in(object)}})->mask;
  return std::make_shared<const Shape>(std::move(shape));
}

}  // namespace

RandomInput random_input(const Config& config, int class_count, const std::vector<ImageSize>& images,
                         int boxes, uint64_t seed) {
  AugmentOptions augment = config.augment;
  augment.color = {};  // It may say `auto`, and noise needs none.
  const ExampleOptions options{config.input,         augment,
                               config.model.anchors, config.model.levels(),
                               config.train.anchors, std::vector(class_count, 1.0F),
                               config.model.shapes()};
  const BatchLayout layout({.images = static_cast<int>(images.size()),
                            .max_boxes = std::max(boxes, 1),
                            .anchor_samples = config.train.anchors.samples,
                            .classes = class_count,
                            .canvas = canvas_for(images, config.input),
                            .targets = ShapeTargets::of(config.model.shapes())});
  const at::Tensor buffer = at::zeros({static_cast<int64_t>(layout.bytes)}, at::kByte);
  const HostBatch batch{layout, static_cast<std::byte*>(buffer.data_ptr())};
  RandomStream random(seed);
  for (int row = 0; row < layout.shape.images; ++row) {
    const ImageSize size = images[row];
    cv::Mat rgb(size.height, size.width, CV_8UC3);
    cv::RNG(random.bits()).fill(rgb, cv::RNG::UNIFORM, 0, 256);
    std::vector<Object> objects(boxes);
    for (Object& object : objects) {
      object = random_object(size, class_count, random);
      object.shape = random_shape(object, size, options.shapes, random);
    }
    write_example({.images = {LabelledImage{rgb, objects}}, .key = random.bits()}, options, batch, row);
    write_anchor_targets(options, batch, row);
  }
  divide_anchor_weights(batch, config.loss.divisor == LossDivisor::kSampled, 1);
  return {layout, buffer};
}

}  // namespace frcnn
