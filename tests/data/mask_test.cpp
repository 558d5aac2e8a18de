#include <opencv2/core.hpp>

#include "common/error.h"
#include "data/dataset/run_lengths.h"
#include "data/formats/readers/cvat_mask.h"
#include "data/images/mask_pixels.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

constexpr ImageSize kImage{13, 17};

cv::Mat random_bitmap(cv::RNG& random) {
  cv::Mat values(kImage.height, kImage.width, CV_32F);
  random.fill(values, cv::RNG::UNIFORM, 0, 1);
  return values < random.uniform(-0.1, 1.1);
}

TEST(Mask, JoinsRunsThatTouchAndDropsEmptyOnes) {
  const Mask mask({{3, 5, 9}, {1, 2, 2}, {3, 0, 5}, {2, 4, 6}, {3, 6, 7}});
  EXPECT_EQ(mask.runs(), (std::vector<frcnn::Run>{{2, 4, 6}, {3, 0, 9}}));
  EXPECT_EQ(mask.area(), 11);
  EXPECT_EQ(rect_of(mask.bounds()), cv::Rect(2, 0, 2, 9));
}

TEST(Mask, RunLengthsGoDownTheColumnsAndOnIntoTheNext) {
  const Mask mask({{0, 0, 1}, {1, 2, 3}, {2, 0, 2}});
  EXPECT_EQ(run_lengths(mask, {3, 4}), (std::vector<int64_t>{0, 1, 4, 3, 4}));
  EXPECT_EQ(pack_runs(mask, {3, 4}), "01420");
  EXPECT_EQ(run_lengths({}, {3, 4}), std::vector<int64_t>{12});
  for (const std::vector<double>& lengths : {std::vector<double>{5, 6}, {13, -1}, {5.5, 6.5}, {1e300, 1}})
    EXPECT_THROW(mask_of_run_lengths(lengths, {3, 4}), InputError);
}

TEST(Mask, AgreesWithBitmaps) {
  cv::RNG random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const cv::Mat first = random_bitmap(random), second = random_bitmap(random);
    const Mask a = mask_of_bitmap(first), b = mask_of_bitmap(second);
    EXPECT_EQ(a.area(), cv::countNonZero(first));
    EXPECT_EQ(shared_area(a, b), cv::countNonZero(first & second));
    EXPECT_EQ(union_of(a, b).runs(), mask_of_bitmap(first | second).runs());
    EXPECT_EQ(a.within({2, 3, 9, 11}).runs(), mask_of_bitmap(first(cv::Rect(2, 3, 7, 8)), {2, 3}).runs());
    EXPECT_EQ(mask_of_bitmap(first, {-2, -3}).runs(), mask_of_bitmap(first(cv::Rect(2, 3, 15, 10))).runs());
  }
}

TEST(Mask, SurvivesEveryEncodingWithItsHolesAndParts) {
  cv::RNG random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const Mask mask = mask_of_bitmap(random_bitmap(random));
    EXPECT_EQ(mask_of_run_lengths(unpack_runs(pack_runs(mask, kImage)), kImage).runs(), mask.runs());
    EXPECT_EQ(fill_polygon(joined_outline(mask), whole_image(kImage)).runs(), mask.runs());
    if (mask.area() == 0) continue;
    const cv::Rect2d box = rect_of(mask.bounds());
    EXPECT_EQ(read_cvat_runs(write_cvat_runs(mask), {box.x, box.y, box.width, box.height}).runs(),
              mask.runs());
  }
}

TEST(Mask, APolygonInAWindowIsThatPartOfIt) {
  cv::RNG random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const double reach = trial % 10 == 0 ? kFarthestCorner : 40;
    Polygon polygon(random.uniform(3, 9));
    for (Point& at : polygon) at = {random.uniform(-reach / 4, reach), random.uniform(-reach / 4, reach)};
    constexpr PixelBox kWindow{5, 7, 21, 18};
    EXPECT_EQ(fill_polygon(polygon, kWindow).runs(),
              fill_polygon(polygon, {0, 0, 50, 50}).within(kWindow).runs());
  }
}

}  // namespace
}  // namespace frcnn
