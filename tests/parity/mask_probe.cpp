// Takes a COCO file's objects through the loader, and saves the mask targets of some ROIs around each, for
// tests/cli/test_mask_parity.py to hold against full-size masks.
//
//   frcnn_mask_probe COCO.json OUT.safetensors

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>

#include "data/formats/load_dataset.h"
#include "data/images/geometry.h"
#include "data/loader/example.h"
#include "detection/io/safetensors.h"
#include "detection/model/device_batch.h"
#include "detection/model/layer_weights.h"
#include "ops/masks.h"
#include "ops/random.h"

namespace frcnn {
namespace {

constexpr int kRois = 4;
constexpr int kSide = 28;

Box positive_roi(const Box& object, ImageSize image, RandomStream& random) {
  const auto moved = [&](float edge, float side) {
    return static_cast<float>(edge + random.uniform(-0.25, 0.25) * side);
  };
  while (true) {
    const Box roi = clip({moved(object.x1, object.width()), moved(object.y1, object.height()),
                          moved(object.x2, object.width()), moved(object.y2, object.height())},
                         image);
    if (iou(roi, object) >= 0.5) return roi;
  }
}

// The ROIs are saved in pixels of the original image, under the annotation's id.
void add_image(const ImageRecord& record, size_t classes, RandomStream& random, TensorMap& saved) {
  ExampleOptions options;
  options.augment.horizontal_flip = 0;
  options.class_weights.assign(classes, 1);
  const ImageSize resized = resized_size(record.size, options.input);
  const BatchLayout layout({.images = 1,
                            .max_boxes = static_cast<int>(record.objects.size()) + 1,
                            .anchor_samples = 2,
                            .canvas = canvas_size(resized),
                            .targets = {.masks = true}});
  const at::Tensor buffer = at::empty({static_cast<int64_t>(layout.bytes)}, at::kByte);
  const LabelledImage image{cv::Mat::zeros(record.size.height, record.size.width, CV_8UC3), record.objects};
  const std::vector<TruthRow> rows =
      write_example({.images = {image}}, options, {layout, static_cast<std::byte*>(buffer.data_ptr())}, 0);
  for (int row = 0; row < std::ssize(rows); ++row) {
    if (rows[row].label < 0 || mask_of(rows[row].shape) == nullptr) continue;
    std::array<Box, kRois> boxes{};
    for (Box& box : boxes) box = positive_roi(rows[row].box, resized, random);
    const SampledRois rois{.boxes = at::from_blob(boxes.data(), {1, kRois, 4}),
                           .labels = at::ones({1, kRois}, at::kLong),
                           .weights = at::ones({1, kRois}),
                           .matches = at::full({1, kRois}, row, at::kLong)};
    const std::string& id = rows[row].shape->mask->id;
    saved["targets/" + id] =
        to_host(mask_targets(rois, kRois, DeviceBatch(buffer, layout, 0, 1).truth, kSide).masks,
                {kRois, kSide, kSide});
    for (Box& box : boxes) box = rescale(box, resized, record.size);
    saved["rois/" + id] = to_host(rois.boxes, {kRois, 4});
  }
}

}  // namespace
}  // namespace frcnn

// NOLINTNEXTLINE(bugprone-exception-escape): an uncaught error fails the test that runs this, as it should.
int main(int argc, char** argv) {
  using namespace frcnn;
  if (argc != 3) return 2;
  const Dataset dataset = load_dataset({.path = argv[1]}, Images::kNotNeeded, {.masks = ShapeUse::kNeeded});
  RandomStream random(0);
  TensorFile file;
  for (const ImageRecord& image : dataset.splits.front().images)
    add_image(image, dataset.classes.size(), random, file.tensors);
  write_safetensors(argv[2], file);
}
