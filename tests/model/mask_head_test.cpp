// From the loader's bitmaps to the head's targets, its padding, and its masks in an image.

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <opencv2/imgproc.hpp>

#include <numbers>

#include "data/images/mask_pixels.h"
#include "data/loader/example.h"
#include "detection/infer/merge.h"
#include "detection/infer/paste.h"
#include "ops/masks.h"
#include "ops/random.h"
#include "tests/model/fixtures.h"

namespace frcnn {
namespace {

Mask rectangle(int x1, int y1, int x2, int y2) {
  return mask_of_bitmap(cv::Mat::ones(y2 - y1, x2 - x1, CV_8U), {x1, y1});
}

// A white L on black, which no flip leaves alone.
LabelledImage image_of_an_l(bool as_runs, RandomStream& random) {
  const ImageSize size{200 + static_cast<int>(random.below(200)), 200 + static_cast<int>(random.below(200))};
  const double x = random.uniform(0, 40), y = random.uniform(0, 40), side = random.uniform(80, 160);
  Segmentation mask{size,
                    {{{x, y},
                      {x + side / 3, y},
                      {x + side / 3, y + side / 2},
                      {x + side, y + side / 2},
                      {x + side, y + side},
                      {x, y + side}}}};
  const Mask pixels = mask.pixels();
  if (as_runs) mask = {.image = size, .runs = pixels};
  LabelledImage image{cv::Mat::zeros(size.height, size.width, CV_8UC3), {{x, y, side, side}}};
  image.rgb(rect_of(pixels.bounds())).setTo(cv::Scalar::all(255), bitmap_of(pixels));
  image.objects[0].shape = with_mask(nullptr, mask);
  return image;
}

TEST(MaskTargets, ShowWhatTheCanvasShowsAfterEveryAugmentation) {
  constexpr int kSide = 28;
  const BatchLayout layout({.images = 1,
                            .max_boxes = kMosaicImages,
                            .anchor_samples = 2,
                            .canvas = {192, 256},
                            .targets = {.masks = true}});
  const at::Tensor buffer = at::empty({static_cast<int64_t>(layout.bytes)}, at::kByte);
  const DeviceBatch batch(buffer, layout, 0, 1);
  int compared = 0;
  for (uint64_t key = 0; key < 200; ++key) {
    RandomStream random(~key);
    ExampleOptions options;
    options.input = {.short_side = 192, .max_side = 256, .mean = {0, 0, 0}, .tile = key % 3 == 0 ? 128 : 0};
    options.augment = {.vertical_flip = 0.5, .zoom = {0.6, 2}, .crop = 0.6};
    options.class_weights = {1};
    ExampleSource source{.key = key};
    for (int image = 0; image < (key % 4 == 0 ? kMosaicImages : 1); ++image)
      source.images.push_back(image_of_an_l(key % 2 == 0, random));
    const std::vector<TruthRow> rows =
        write_example(source, options, {layout, static_cast<std::byte*>(buffer.data_ptr())}, 0);
    const cv::Mat canvas(192, 256, CV_8UC3, batch.pixels.data_ptr());
    for (int row = 0; row < std::ssize(rows); ++row) {
      const Box box = rows[row].box;
      const cv::Rect part(cv::Point(cvCeil(box.x1), cvCeil(box.y1)),
                          cv::Point(cvFloor(box.x2), cvFloor(box.y2)));
      if (rows[row].label < 0 || std::min(part.width, part.height) < kSide) continue;
      const SampledRois roi{
          .boxes = at::tensor({part.x, part.y, part.br().x, part.br().y}).to(at::kFloat).view({1, 1, 4}),
          .labels = at::ones({1, 1}, at::kLong),
          .weights = at::ones({1, 1}),
          .matches = at::full({1, 1}, row, at::kLong)};
      const at::Tensor target = mask_targets(roi, 1, batch.truth, kSide).masks;
      cv::Mat shown;
      cv::extractChannel(canvas(part), shown, 0);
      shown.convertTo(shown, CV_32F, 1.0 / 255);
      cv::resize(shown, shown, {kSide, kSide}, 0, 0, cv::INTER_AREA);
      const cv::Mat errors = cv::abs(shown - cv::Mat(kSide, kSide, CV_32F, target.data_ptr()));
      EXPECT_LT(cv::mean(errors)[0], 0.04) << key;
      ++compared;
    }
  }
  EXPECT_GT(compared, 120);
}

TEST(MaskTargets, ManyLargeObjectsShareTheBytesOfTheirImage) {
  const Config config = test_config({"model.masks=true", "train.batch_size=1"});
  const StepInput input = test_input(config, {800, 800}, 1000);
  const GroundTruth truth = DeviceBatch(input.buffer, input.layout, 0, 1).truth;
  const auto* bitmaps = static_cast<const MaskBitmap*>(truth.mask_bitmaps.const_data_ptr());
  EXPECT_EQ(truth.mask_bytes.size(1), 1 << 20);
  EXPECT_LE(bitmaps[999].offset + bitmaps[999].width * bitmaps[999].height, 1 << 20);
  const SampledRois rois{.boxes = truth.boxes,
                         .labels = truth.labels.to(at::kLong),
                         .weights = truth.weights,
                         .matches = at::arange(1000, at::kLong).unsqueeze(0)};
  const at::Tensor shares = mask_targets(rois, 1000, truth, 28).masks.mean({2, 3});
  EXPECT_LT(shares.sub(std::numbers::pi / 4).abs().max().item<double>(), 0.06);
}

struct Step {
  at::Tensor losses;
  std::map<std::string, at::Tensor> gradients;
};

// The objects from `with_masks` on have only their boxes.
Step step_with(const std::vector<std::string>& keys, bool skips_padding, int with_masks) {
  const Config config = test_config(keys);
  PlanContext plans{{at::kCPU, at::kDouble}};
  plans.skips_padding = skips_padding;
  TrainStep step(config, kTestClasses, test_weights(config), plans);
  const StepInput input = test_input(config, {96, 128});
  const DeviceBatch batch(input.buffer, input.layout, 0, config.train.batch_size);
  batch.truth.mask_bitmaps.slice(1, with_masks).zero_();
  at::Tensor losses = step.differentiate(batch, false).terms();
  return {losses, step.parameters().named_gradients()};
}

TEST(MaskHead, SkippingThePaddingChangesNothing) {
  for (const char* key : {"model.box_stages=2", "model.head_norm=batch", "loss.divisor=sampled"}) {
    const std::vector<std::string> keys{"model.masks=true", "train.batch_size=2", key};
    const Step padded = step_with(keys, false, 2), skipped = step_with(keys, true, 2);
    EXPECT_NEAR(padded.losses[-1].item<double>() / test_config(keys).model.box_stages, 0.7, 0.1);
    EXPECT_TRUE(skipped.losses.allclose(padded.losses, 1e-10)) << key;
    for (const auto& [name, gradient] : padded.gradients)
      EXPECT_TRUE(skipped.gradients.at(name).allclose(gradient, 1e-8, 1e-12)) << key << ", " << name;
  }
}

TEST(MaskHead, LearnsNothingFromObjectsWithOnlyABox) {
  for (const bool skips_padding : {false, true}) {
    const Step step = step_with({"model.masks=true", "train.batch_size=2"}, skips_padding, 0);
    EXPECT_EQ(step.losses[-1].item<double>(), 0);
    EXPECT_GT(step.losses[-2].item<double>(), 0);
    for (const auto& [name, gradient] : step.gradients) {
      if (!name.starts_with("roi_heads.")) continue;
      EXPECT_EQ(gradient.any().item<bool>(), name.starts_with("roi_heads.box_")) << name;
    }
  }
}

Mask pasted(std::vector<float> probabilities, const Box& box, MaskPasting pasting = MaskPasting::kExact) {
  std::vector<Detection> found{
      {box, 1, 0, std::make_shared<Shape>(Shape{.mask_probabilities = std::move(probabilities)})}};
  paste_masks(found, {20, 30}, pasting);
  return found[0].shape->mask->runs;
}

TEST(PastedMask, HasThePixelsWhoseCentresAreLikely) {
  std::vector<float> left_half(100), ones(100, 1);
  for (size_t cell = 0; cell < left_half.size(); ++cell) left_half[cell] = cell % 10 < 5 ? 1 : 0;
  EXPECT_EQ(pasted(left_half, {4, 2, 14, 12}).runs(), rectangle(4, 2, 9, 12).runs());
  EXPECT_EQ(pasted(ones, {24.1F, 14.9F, 40, 30}).runs(), rectangle(24, 15, 30, 20).runs());
  EXPECT_EQ(pasted(ones, {4.9F, 2.9F, 14.2F, 12.2F}, MaskPasting::kRounded).runs(),
            rectangle(4, 2, 15, 13).runs());
  EXPECT_EQ(pasted(std::vector(100, NAN), {4, 2, 14, 12}).area(), 0);
  EXPECT_EQ(pasted(ones, {4, 2, NAN, 12}).area(), 0);
}

Detection filled(const Box& box, float score) {
  const PixelBox at = pixels_under(box);
  return {box, score, 0, with_mask(nullptr, {.runs = rectangle(at.x1, at.y1, at.x2, at.y2)})};
}

TEST(MergedMask, IsTheUnionOfThePiecesUnlessATileShowsItWhole) {
  const auto merged = [](const Detection& left, const Detection& right) {
    const std::vector<Detection> found =
        merge_tiles({{{0, 0, 175, 100}, {{{0, 0, 100, 100}, {left}}, {{75, 0, 175, 100}, {right}}}}});
    EXPECT_EQ(found.size(), 1U);
    return found.at(0).shape->mask->runs.runs();
  };
  EXPECT_EQ(merged(filled({40, 10, 100, 30}, 0.9F), filled({75, 10, 150, 30}, 0.8F)),
            rectangle(40, 10, 150, 30).runs());
  Detection whole = filled({80, 10, 130, 30}, 0.3F);
  whole.shape = with_mask(nullptr, {.runs = rectangle(90, 15, 120, 20)});
  EXPECT_EQ(merged(filled({80, 10, 100, 30}, 0.9F), whole), rectangle(90, 15, 120, 20).runs());
}

}  // namespace
}  // namespace frcnn
