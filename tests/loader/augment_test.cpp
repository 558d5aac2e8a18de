#include <opencv2/core.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "data/loader/example.h"
#include "data/loader/recolor.h"
#include "data/loader/sampler.h"
#include "data/loader/tile.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

// Four black images, each with one box whose red is 60 times its label from 1.
class Augmentation : public testing::Test {
 protected:
  Augmentation() {
    for (int label = 0; label < kMosaicImages; ++label) {
      const cv::Rect box(10 + 15 * label, 40 - 10 * label, 40, 30);
      const cv::Mat rgb = cv::Mat::zeros(80 + 5 * label, 120, CV_8UC3);
      rgb(box).setTo(cv::Scalar(60 * (label + 1), 0, 0));
      images.push_back(
          {rgb, {{.x = 1.0 * box.x, .y = 1.0 * box.y, .width = 40, .height = 30, .label = label}}});
    }
  }

  // Holds each box to the pixels of its colour, and returns the boxes by label; -1 is a region to ignore.
  std::multimap<int, Box> write_and_check(int image_count, uint64_t key) {
    write_example({.images = {images.begin(), images.begin() + image_count}, .key = key}, options,
                  {layout, buffer.data()}, 0);
    const ImageSize size = layout.image_sizes.row(buffer.data(), 0)[0];
    const cv::Mat canvas(128, 192, CV_8UC3, layout.pixels.row(buffer.data(), 0).data());
    cv::Mat red;
    cv::extractChannel(canvas(cv::Rect(0, 0, size.width, size.height)), red, 0);
    std::multimap<int, Box> boxes;
    cv::Mat unexplained = red > 0;
    for (int row = 0; row < layout.truth_counts.row(buffer.data(), 0)[0]; ++row) {
      const Box box = layout.truth_boxes.row(buffer.data(), 0)[row];
      const int label = layout.truth_labels.row(buffer.data(), 0)[row];
      boxes.emplace(label, box);
      EXPECT_TRUE(box.x1 >= 0 && box.y1 >= 0 && box.x2 <= size.width && box.y2 <= size.height);
      // Interpolation blurs an edge by half a source pixel, which is at most 3 here, each way.
      const cv::Rect rect(cv::Point2f(box.x1, box.y1), cv::Point2f(box.x2, box.y2));
      unexplained((rect - cv::Point(4, 4) + cv::Size(8, 8)) & cv::Rect({}, red.size())).setTo(0);
      if (label < 0 || rect.width <= 8 || rect.height <= 8) continue;
      EXPECT_EQ(cv::countNonZero(red(rect + cv::Point(4, 4) - cv::Size(8, 8)) != 60 * label), 0) << key;
    }
    EXPECT_LE(cv::countNonZero(unexplained), 3 * 192) << key;  // the blur of a box just beyond a cut
    return boxes;
  }

  std::vector<LabelledImage> images;
  ExampleOptions options{.input = {.short_side = 128, .max_side = 192, .mean = {0, 0, 0}},
                         .augment = {.vertical_flip = 0.5},
                         .class_weights = {1, 1, 1, 1}};
  BatchLayout layout{{.images = 1, .max_boxes = kMosaicImages, .anchor_samples = 2, .canvas = {128, 192}}};
  std::vector<std::byte> buffer = std::vector<std::byte>(layout.bytes);
};

TEST_F(Augmentation, ZoomCoversItsRange) {
  options.augment.zoom = {0.25, 2};
  std::set<float> widths;
  for (uint64_t key = 0; key < 200; ++key) {
    for (const auto& [label, box] : write_and_check(1, key)) {
      if (label > 0) widths.insert(box.width() / 64);
    }
  }
  EXPECT_NEAR(*widths.begin(), 0.25, 0.03);
  EXPECT_NEAR(*widths.rbegin(), 2, 0.15);
}

TEST_F(Augmentation, ACropEnlargesAndIgnoresSlivers) {
  options.augment.crop = 0.4;
  std::map<int, int> counts;
  float widest = 0;
  for (uint64_t key = 0; key < 200; ++key) {
    for (const auto& [label, box] : write_and_check(1, key)) {
      ++counts[label];
      widest = std::max(widest, box.width());
    }
  }
  EXPECT_GT(counts[1], 100);
  EXPECT_GT(counts[-1], 5);
  EXPECT_GT(widest, 100);
}

TEST_F(Augmentation, AMosaicPutsEachImageInItsQuarter) {
  options.augment.zoom = {0.4, 1};
  std::map<int, int> counts;
  for (uint64_t key = 0; key < 100; ++key) {
    for (const auto& [label, box] : write_and_check(kMosaicImages, key)) {
      if (++counts[label]; label < 0) continue;
      EXPECT_TRUE(label % 2 == 1 ? box.x2 <= 0.7 * 192 : box.x1 >= 0.29 * 192);
      EXPECT_TRUE(label <= 2 ? box.y2 <= 0.7 * 128 : box.y1 >= 0.29 * 128);
    }
  }
  for (int label = 1; label <= kMosaicImages; ++label) EXPECT_GT(counts[label], 50);
}

TEST_F(Augmentation, AnImageOfOnePixelSurvivesEverything) {
  options.augment = {.zoom = {0.05, 8}, .crop = 0.1, .color = {1, 1, 1, 0.5}};
  for (LabelledImage& image : images) image.rgb = cv::Mat::zeros(1, 1, CV_8UC3);
  for (uint64_t key = 0; key < 50; ++key)
    EXPECT_TRUE(write_and_check(key % 2 == 0 ? 1 : kMosaicImages, key).empty());
}

TEST(Tile, PlacesABoxAndKnowsWhatIsLeftOfIt) {
  const Tile tile{.source = {10, 20, 50, 40}, .target = {5, 7, 100, 120}, .flip_x = true};
  const auto [placed, share] = tile.place({0, 30, 20, 10}, {100, 100});
  EXPECT_EQ(std::tuple(placed.x1, placed.y1, placed.x2, placed.y2), std::tuple(85.0F, 37.0F, 105.0F, 67.0F));
  EXPECT_EQ(share, 0.5);
  EXPECT_EQ(tile.place({-60, 30, 80, 10}, {100, 100}).visible_share, 0.5);
}

TEST(Recolor, EachChangeDoesWhatItSays) {
  const auto first_pixel = [](const ColorChange& change) {
    cv::Mat_<cv::Vec3b> rgb(1, 2);
    rgb << cv::Vec3b(200, 100, 0), cv::Vec3b(40, 40, 40);  // Their lumas are 118.5 and 40.
    recolor(rgb, change);
    return rgb(0, 0);
  };
  EXPECT_EQ(first_pixel({}), cv::Vec3b(200, 100, 0));
  EXPECT_EQ(first_pixel({.brightness = 1.5}), cv::Vec3b(255, 150, 0));
  EXPECT_EQ(first_pixel({.contrast = 0}), cv::Vec3b(79, 79, 79));
  EXPECT_EQ(first_pixel({.saturation = 0.5}), cv::Vec3b(159, 109, 59));
  EXPECT_EQ(first_pixel({.hue = 1.0 / 3}), cv::Vec3b(0, 200, 100));
}

TEST(RepeatFactors, RareClassesAreShownMoreOften) {
  Split split;
  split.images.assign(16, {.size = {10, 10}, .objects = {{.label = 0}}});
  split.images[3].objects.push_back({.label = 1});
  split.images[5].objects.push_back({.label = 2, .crowd = true});
  const AugmentOptions augment{.repeat_below = 0.390625};  // 2.5 squared, over 16
  std::vector<double> wanted(16, 1);
  wanted[3] = 2.5;
  EXPECT_EQ(repeat_factors(split, augment.repeat_below), wanted);

  Sampler sampler(split, {}, augment, 1, 0);
  ASSERT_EQ(sampler.steps_per_epoch(), 18);
  for (int epoch = 0; epoch < 5; ++epoch) {
    std::map<int, int> counts;
    for (int step = 0; step < 18; ++step) ++counts[sampler.plan(18 * epoch + step).images[0]];
    EXPECT_EQ(counts.size(), 16U);
    EXPECT_EQ(counts[3], 3);
  }
}

}  // namespace
}  // namespace frcnn
