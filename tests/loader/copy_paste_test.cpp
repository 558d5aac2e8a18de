#include "data/loader/copy_paste.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/dataset/corners.h"
#include "data/loader/mask_bitmaps.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

Object masked(const cv::Rect& rect, int label, ImageSize image) {
  Object object = Object::from_corners(rect.x, rect.y, rect.br().x, rect.br().y);
  object.label = label;
  object.shape = with_mask(nullptr, {image, {corners_of(object.box())}});
  return object;
}

TruthRow row_of(const cv::Rect& rect, int label, bool has_mask = true) {
  const Object object = masked(rect, label, {100, 100});
  return {.box = object.box(),
          .label = label,
          .weight = 1,
          .shape = has_mask ? object.shape : nullptr,
          .view = {0, 0, 100, 100}};
}

TEST(CopyPaste, CoveredObjectsShrinkAreIgnoredOrGo) {
  const Donor donor{cv::Mat(100, 100, CV_8UC3, cv::Scalar::all(9)),
                    {row_of({50, 0, 50, 100}, 7), row_of({0, 0, 9, 9}, 8, false)}};
  int pastes = 0;
  for (int seed = 0; seed < 20; ++seed) {
    std::vector truth{row_of({0, 0, 20, 20}, 1), row_of({30, 30, 40, 10}, 2), row_of({48, 50, 20, 10}, 3),
                      row_of({60, 70, 10, 10}, 4), row_of({46, 80, 40, 10}, 5, false)};
    const cv::Mat rgb = cv::Mat::zeros(100, 100, CV_8UC3);
    RandomStream random(seed);
    paste_objects(donor, rgb, truth, 0.25, random);
    std::vector<int> labels(truth.size());
    std::ranges::transform(truth, labels.begin(), &TruthRow::label);
    if (cv::sum(rgb)[0] == 0) {
      EXPECT_EQ(labels, (std::vector{1, 2, 3, 4, 5}));
      continue;
    }
    ++pastes;
    EXPECT_EQ(cv::sum(rgb.colRange(50, 100))[0], 9 * 5000);
    EXPECT_EQ(cv::sum(rgb.colRange(0, 50))[0], 0);
    ASSERT_EQ(labels, (std::vector{1, 2, -1, -1, 7}));
    EXPECT_EQ(truth[1].box.x2, 50);
    EXPECT_EQ(visible_pixels(truth[1]).area(), 200);
  }
  EXPECT_TRUE(pastes > 3 && pastes < 17) << pastes;
}

// Each object has a red of its own, so the canvas tells whose each pixel is.
TEST(CopyPaste, MasksHoldTheirObjectsPixelsUnderEveryAugmentation) {
  const auto image_with = [](const cv::Rect& rect, int label) {
    const cv::Mat rgb = cv::Mat::zeros(200, 300, CV_8UC3);
    rgb(rect).setTo(cv::Scalar(100 * (label + 1), 0, 0));
    return LabelledImage{rgb, {masked(rect, label, {200, 300})}};
  };
  ExampleOptions options{
      .input = {.short_side = 128, .max_side = 192},
      .augment = {.vertical_flip = 0.5, .rotation = 0.5, .zoom = {0.7, 1.4}, .min_visible = 0},
      .class_weights = {1, 1},
      .shapes = {.masks = true}};
  const BatchLayout layout({.images = 1,
                            .max_boxes = 2,
                            .anchor_samples = 1,
                            .classes = 2,
                            .canvas = {128, 192},
                            .targets = {.masks = true}});
  std::vector<std::byte> buffer(layout.bytes);
  int pastes = 0;
  for (uint64_t key = 0; key < 60; ++key) {
    options.input.resampling = key % 2 == 0 ? Resampling::kBilinear : Resampling::kAntialiased;
    const std::vector<TruthRow> truth = write_example({.images = {image_with({40, 30, 200, 130}, 0)},
                                                       .key = key,
                                                       .donor = image_with({120, 70, 70, 60}, 1)},
                                                      options, {layout, buffer.data()}, 0);
    pastes += truth.size() == 2 ? 1 : 0;
    const cv::Mat canvas(128, 192, CV_8UC3, layout.pixels.row(buffer.data(), 0).data());
    for (const TruthRow& row : truth) {
      // Resampling moves an edge by up to a pixel.
      cv::Mat is_own;
      cv::inRange(canvas, cv::Scalar(100 * row.label - 50, 0, 0), cv::Scalar(100 * row.label + 50, 255, 255),
                  is_own);
      cv::dilate(is_own, is_own, {});
      const Mask mask = visible_pixels(row);
      int strays = 0;
      for (const auto run : mask.runs()) {
        for (int y = run.top; y < run.bottom; ++y) {
          const auto [across, down] = row.shape->mask_axes.place({run.x + 0.5, y + 0.5});
          const bool is_in_view = across > 0 && down > 0 && across < row.view.x2 && down < row.view.y2;
          strays += is_in_view && is_own.at<uint8_t>(cvFloor(down), cvFloor(across)) == 0 ? 1 : 0;
        }
      }
      EXPECT_GT(mask.area(), 0);
      EXPECT_LE(strays, mask.area() / 200) << key << ", label " << row.label;
    }
  }
  EXPECT_GT(pastes, 15);
}

}  // namespace
}  // namespace frcnn
