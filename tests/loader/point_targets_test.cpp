#include "data/loader/point_targets.h"

#include <gtest/gtest.h>
#include <opencv2/imgproc.hpp>

#include "data/dataset/corners.h"
#include "ops/random.h"

namespace frcnn {
namespace {

constexpr ImageSize kCanvas{128, 160};

// A white bar on black, whose left end is marked red and whose right end green; its keypoints lie on those
// marks.
LabelledImage marked_bar(RandomStream& random) {
  const double angle = random.uniform(-0.7, 0.7), cos = std::cos(angle), sin = std::sin(angle);
  const ExactRotatedBox bar{
      random.uniform(70, 130), random.uniform(60, 100), 45 * cos, 45 * sin, -14 * sin, 14 * cos};
  LabelledImage image{cv::Mat::zeros(160, 200, CV_8UC3)};
  const auto in_fractions = [](Point at) {
    return cv::Point(cvRound(16 * at.x - 8), cvRound(16 * at.y - 8));
  };
  std::vector<cv::Point> corners(4);
  std::ranges::transform(corners_of(bar), corners.begin(), in_fractions);
  cv::fillConvexPoly(image.rgb, corners, cv::Scalar::all(255), cv::LINE_8, 4);
  Shape shape{.corners = corners_of(bar)};
  for (const double side : {-0.7, 0.7}) {
    shape.keypoints.push_back({{bar.x + side * bar.ux, bar.y + side * bar.uy}, side < 0 ? 1.0F : 2.0F});
    cv::circle(image.rgb, in_fractions(shape.keypoints.back().at), 5 * 16,
               side < 0 ? cv::Scalar(255, 0, 255) : cv::Scalar(0, 255, 255), cv::FILLED, cv::LINE_8, 4);
  }
  shape.keypoints.push_back({});
  const auto [x1, y1, x2, y2] = bar.bounds();
  image.objects.push_back(Object::from_corners(x1, y1, x2, y2));
  image.objects.back().shape = shared_shape(shape);
  return image;
}

class PointTargets : public testing::TestWithParam<AugmentOptions> {};

TEST_P(PointTargets, FollowThePixels) {
  ExampleOptions options{
      .input = {.short_side = kCanvas.height, .max_side = kCanvas.width, .mean = {0, 0, 0}},
      .class_weights = {1},
      .shapes = {.rotated = true, .skeleton = {.names = {"left", "right", "none"}, .flip = {1, 0, 2}}}};
  options.augment = GetParam();
  const BatchLayout layout({.images = 1,
                            .max_boxes = 2,
                            .anchor_samples = 2,
                            .canvas = kCanvas,
                            .targets = ShapeTargets::of(options.shapes)});
  std::vector<std::byte> buffer(layout.bytes);
  int checked = 0;
  for (uint64_t key = 0; key < 100; ++key) {
    SCOPED_TRACE(key);
    RandomStream random(~key);
    const std::vector<TruthRow> rows =
        write_example({.images = {marked_bar(random)}, .key = key}, options, {layout, buffer.data()}, 0);
    const ImageSize size = layout.image_sizes.row(buffer.data(), 0)[0];
    const cv::Mat pixels =
        cv::Mat(kCanvas.height, kCanvas.width, CV_8UC3,
                layout.pixels.row(buffer.data(), 0).data())(cv::Rect(0, 0, size.width, size.height));
    const std::span points = layout.keypoints.row(buffer.data(), 0);
    const Axes& axes = rows.at(0).shape->mask_axes;
    const bool is_mirrored = (axes.across.x - axes.origin.x) * (axes.down.y - axes.origin.y) <
                             (axes.across.y - axes.origin.y) * (axes.down.x - axes.origin.x);
    for (int point = 0; point < 2; ++point) {
      const Point at = rows[0].shape->keypoints[point].at;
      ASSERT_EQ(points[point].is_used,
                at.x >= 0 && at.x <= size.width && at.y >= 0 && at.y <= size.height ? 1 : 0);
      if (points[point].is_used == 0) continue;
      const auto& colour = pixels.at<cv::Vec3b>(cvFloor(points[point].y), cvFloor(points[point].x));
      EXPECT_EQ(colour, (point == 0) != is_mirrored ? cv::Vec3b(255, 0, 255) : cv::Vec3b(0, 255, 255));
    }
    EXPECT_EQ(points[2].is_used + points[3].is_used, 0);

    cv::Mat blue;
    cv::extractChannel(pixels, blue, 2);
    const cv::Rect2f seen = cv::boundingRect(blue > 127);
    EXPECT_GT(iou(rows[0].box, Box{seen.x, seen.y, seen.br().x, seen.br().y}), 0.88);
    if (iou(rows[0].box, rotated_box_of(rows[0].shape->corners).as<float>().bounds()) < 0.999) continue;
    // A uniform box of side s has the variance s^2 / 12.
    const cv::Moments sums = cv::moments(blue);
    const BoxMoments target = layout.moments.row(buffer.data(), 0)[0];
    EXPECT_NEAR(target.x, sums.m10 / sums.m00 + 0.5, 0.6);
    EXPECT_NEAR(target.y, sums.m01 / sums.m00 + 0.5, 0.6);
    EXPECT_NEAR(target.log_width, std::log(12 * sums.mu20 / sums.m00) / 2, 0.05);
    EXPECT_NEAR(target.log_height, std::log(12 * sums.mu02 / sums.m00) / 2, 0.05);
    EXPECT_NEAR(target.slant, std::atanh(sums.mu11 / std::sqrt(sums.mu20 * sums.mu02)), 0.05);
    ++checked;
  }
  EXPECT_GT(checked, 30);
}

INSTANTIATE_TEST_SUITE_P(
    , PointTargets,
    testing::Values(AugmentOptions{.vertical_flip = 0.5}, AugmentOptions{.quarter_turns = 0.75},
                    AugmentOptions{.rotation = 1, .max_degrees = 180},
                    AugmentOptions{.quarter_turns = 0.5, .rotation = 0.5, .zoom = {0.7, 1.5}, .crop = 0.8}));

TEST(BoxMoments, NeverJumpWhileABoxTurnsOrPassesThroughASquare) {
  const auto values = [](double angle, double u) {
    const double cos = std::cos(angle), sin = std::sin(angle);
    const ExactRotatedBox box =
        rotated_box_of(corners_of(ExactRotatedBox{9, 9, u * cos, u * sin, -10 * sin, 10 * cos}));
    return std::bit_cast<std::array<float, kMomentCount>>(moments_of(box));
  };
  for (int step = 0; step < 700; ++step) {
    for (const double u : {9.995, 30.0}) {
      const auto before = values(0.01 * step, u), after = values(0.01 * (step + 1), u + 0.01);
      for (int i = 0; i < kMomentCount; ++i) EXPECT_NEAR(before[i], after[i], 0.05) << step << " " << i;
    }
  }
}

}  // namespace
}  // namespace frcnn
