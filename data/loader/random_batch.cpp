#include "data/loader/random_batch.h"

#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>

#include "data/images/geometry.h"
#include "ops/random.h"

namespace frcnn {
namespace {

BatchShape shape_for(const RandomBatch::Contents& contents, const ExampleOptions& options) {
  ImageSize largest;
  for (const ImageSize original : contents.images) {
    const ImageSize size = resized_size(original, options.input);
    largest = {std::max(largest.height, size.height), std::max(largest.width, size.width)};
  }
  return {.images = static_cast<int>(contents.images.size()),
          .max_boxes = std::max(contents.boxes, 1),
          .anchor_samples = options.anchor_sampler.samples,
          .classes = static_cast<int>(options.class_weights.size()),
          .canvas = canvas_size(largest)};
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

}  // namespace

RandomBatch::RandomBatch(const Contents& contents, const ExampleOptions& options)
    : layout_(shape_for(contents, options)), buffer_(layout_.bytes) {
  RandomStream random(contents.seed);
  for (int row = 0; row < layout_.shape.images; ++row) {
    const ImageSize size = contents.images[row];
    cv::Mat rgb(size.height, size.width, CV_8UC3);
    cv::RNG(random.bits()).fill(rgb, cv::RNG::UNIFORM, 0, 256);
    std::vector<Object> objects(contents.boxes);
    for (Object& object : objects) object = random_object(size, options.class_weights.size(), random);
    write_example({.images = {LabelledImage{rgb, objects}}, .key = random.bits()}, options, view(), row);
    write_anchor_targets(options, view(), row);
  }
  divide_anchor_weights(view(), contents.divide_by_sampled, 1);
}

}  // namespace frcnn
