#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "data/images/images.h"
#include "data/loader/example.h"
#include "ops/random.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

constexpr int kObjectsPerImage = 6;
constexpr ImageSize kCanvas{128, 192};
constexpr float kTolerance = 2e-3F;  // in canvas pixels

// Every part of the shape is made of the box. The keypoint's score tells which object it is.
Object with_outline(Object object, int number) {
  const Box box = object.box();
  const std::vector<Point> corners{{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
  const Keypoint centre{{(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2}, static_cast<float>(number)};
  object.shape = std::make_shared<const Shape>(Shape{.keypoints = {centre}, .corners = corners});
  object.shape = with_mask(object.shape, {.polygons = {corners}});
  return object;
}

Box box_around(const std::vector<Point>& points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Point::y);
  return Object::from_corners(left.x, top.y, right.x, bottom.y).box();
}

// Boxes in shares of the image go through the readers' scaling and a reduced decoding, as real ones do.
// An object's label is its number, and every third one is a plain box.
LabelledImage random_image(int first_number, RandomStream& random) {
  const ImageSize full{200 + static_cast<int>(random.below(400)), 200 + static_cast<int>(random.below(400))};
  const int reduction = 1 << random.below(3);
  const InputImage image{cv::Mat::zeros(full.height / reduction, full.width / reduction, CV_8UC3), full};
  std::vector<Object> objects;
  for (int number = first_number; number < first_number + kObjectsPerImage; ++number) {
    const Object box{.x = random.uniform(0, 0.7),
                     .y = random.uniform(0, 0.7),
                     .width = random.uniform(0.02, 0.3),
                     .height = random.uniform(0.02, 0.3),
                     .label = number};
    objects.push_back(number % 3 == 0 ? box : with_outline(box, number));
    objects.back().scale(full.width, full.height);
  }
  return {image.rgb, image.read_from_full(objects)};
}

struct Setting {
  const char* name;
  AugmentOptions augment;
  int tile = 0;
  int images = 1;
};

class Shapes : public testing::TestWithParam<Setting> {};

TEST_P(Shapes, LandOnTheirBoxes) {
  const Setting& setting = GetParam();
  constexpr int kObjects = kMosaicImages * kObjectsPerImage;
  ExampleOptions options{
      .input = {.short_side = kCanvas.height, .max_side = kCanvas.width, .tile = setting.tile},
      .augment = setting.augment,
      .class_weights = std::vector<float>(kObjects, 1)};
  options.augment.min_visible = 0;  // so that every row keeps its label
  const BatchLayout layout({.images = 1, .max_boxes = kObjects, .anchor_samples = 2, .canvas = kCanvas});
  std::vector<std::byte> buffer(layout.bytes);
  int whole = 0;
  for (uint64_t key = 0; key < 200; ++key) {
    SCOPED_TRACE(key);
    RandomStream random(~key);
    ExampleSource source{.key = key};
    for (int image = 0; image < setting.images; ++image)
      source.images.push_back(random_image(image * kObjectsPerImage, random));
    const std::vector<TruthRow> rows = write_example(source, options, {layout, buffer.data()}, 0);
    ASSERT_EQ(std::ssize(rows), layout.truth_counts.row(buffer.data(), 0)[0]);

    // Where an image's part of the canvas cuts a box, it cuts all of that image's boxes at the same line.
    std::map<int, std::vector<Point>> corners_by_image;
    const auto box_in = [&](size_t row) { return layout.truth_boxes.row(buffer.data(), 0)[row]; };
    const auto number_in = [&](size_t row) { return layout.truth_labels.row(buffer.data(), 0)[row] - 1; };
    for (size_t row = 0; row < rows.size(); ++row) {
      std::vector<Point>& corners = corners_by_image[number_in(row) / kObjectsPerImage];
      corners.insert(corners.end(), {{box_in(row).x1, box_in(row).y1}, {box_in(row).x2, box_in(row).y2}});
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      ASSERT_EQ(rows[row].shape == nullptr, number_in(row) % 3 == 0);
      if (!rows[row].shape) continue;
      const Shape& shape = *rows[row].shape;
      EXPECT_EQ(shape.keypoints.at(0).score, number_in(row));
      const Box box = box_in(row), outer = box_around(corners_by_image.at(number_in(row) / kObjectsPerImage));
      Polygon outline = shape.mask->polygons.at(0);
      for (Point& corner : outline) corner = shape.mask_axes.place(corner);
      for (const Box& bounds : {box_around(outline), box_around(shape.corners)}) {
        const auto expect_side = [](float of_shape, float of_box, float outermost, float outwards) {
          const bool is_cut =
              of_box == outermost && of_box == std::round(of_box) && outwards * (of_shape - of_box) > 0;
          EXPECT_NEAR(is_cut ? of_box : of_shape, of_box, kTolerance);
        };
        expect_side(bounds.x1, box.x1, outer.x1, -1);
        expect_side(bounds.y1, box.y1, outer.y1, -1);
        expect_side(bounds.x2, box.x2, outer.x2, 1);
        expect_side(bounds.y2, box.y2, outer.y2, 1);
        EXPECT_NEAR(shape.keypoints[0].at.x, (bounds.x1 + bounds.x2) / 2, kTolerance);
        EXPECT_NEAR(shape.keypoints[0].at.y, (bounds.y1 + bounds.y2) / 2, kTolerance);
      }
      whole += iou(box_around(shape.corners), box) > 0.999F ? 1 : 0;
    }
  }
  EXPECT_GT(whole, 100);
}

INSTANTIATE_TEST_SUITE_P(
    Augmentation, Shapes,
    testing::Values(Setting{"resize", {.horizontal_flip = 0}}, Setting{"flips", {.vertical_flip = 0.5}},
                    Setting{"zoom", {.zoom = {0.3, 3}}}, Setting{"crop", {.crop = 0.3}},
                    Setting{"tiles", {}, 48}, Setting{"mosaic", {}, 0, kMosaicImages},
                    Setting{"all", {.vertical_flip = 0.5, .zoom = {0.3, 2}, .crop = 0.5}, 64, kMosaicImages}),
    [](const testing::TestParamInfo<Setting>& setting) { return setting.param.name; });

TEST(Shape, ATransformLeavesTheOriginalAlone) {
  const Object original = with_outline({.x = 10, .y = 20, .width = 30, .height = 40}, 2);
  Object copy = original;
  copy.scale(2, 0.5);
  EXPECT_EQ(copy.shape->keypoints[0].at.x, 50);
  EXPECT_EQ(copy.shape->keypoints[0].at.y, 20);
  EXPECT_EQ(original.shape->keypoints[0].at.x, 25);
}

}  // namespace
}  // namespace frcnn
