#include <gtest/gtest.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "data/dataset/corners.h"
#include "data/dataset/keypoints.h"
#include "ops/random.h"

namespace frcnn {
namespace {

using Indices = std::vector<int>;

Indices flip_of(const char* names) { return flip_by_names(split(names, ',')); }

TEST(Skeleton, NamesTellWhichPointsChangePlaces) {
  EXPECT_EQ(coco_person_skeleton().flip, (Indices{0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15}));
  EXPECT_EQ(flip_of("LEye,Nose,REye"), (Indices{2, 1, 0}));
  EXPECT_EQ(flip_of("ear_L,withers,ear_R,paw_l1,paw_r1"), (Indices{2, 1, 0, 4, 3}));
  EXPECT_EQ(flip_of("topLeft,top right,bottom-right,BOTTOM_LEFT"), (Indices{1, 0, 3, 2}));
  EXPECT_EQ(flip_of("tl,tr,br,bl"), (Indices{1, 0, 3, 2}));
  EXPECT_EQ(flip_of("head,tail"), (Indices{0, 1}));
  EXPECT_EQ(flip_of("0"), Indices{0});
}

TEST(Skeleton, NamesThatDoNotTellGiveNoFlip) {
  for (const char* names :
       {"0,1", "p1,p2", "links,rechts", "left_eye,nose", "left", "left,right,corner1,corner2", "a,b",
        "L_eye,R_eye,LF_paw,RF_paw", "l_eye,r_eye,leftwrist,rightwrist"})
    EXPECT_EQ(flip_of(names), Indices{}) << names;
}

TEST(Skeleton, CocosNamesGetCocosSigmasInAnyOrder) {
  Skeleton person = coco_person_skeleton();
  std::ranges::reverse(person.names);
  EXPECT_DOUBLE_EQ(oks_sigmas(person).front(), 0.089);
  EXPECT_DOUBLE_EQ(oks_sigmas(person).back(), 0.026);
  person.names.pop_back();
  EXPECT_EQ(oks_sigmas(person), std::vector(16, 0.05));
}

TEST(Skeleton, PartsShareThePointsOfOneName) {
  Skeleton all;
  EXPECT_EQ(merge_skeleton(all, {.names = {"a", "b"}, .limbs = {0, 1}, .flip = {1, 0}}), (Indices{0, 1}));
  EXPECT_EQ(merge_skeleton(all, {.names = {"c", "b", "a"}, .limbs = {2, 1, 0, 1}, .flip = {0, 2, 1}}),
            (Indices{2, 1, 0}));
  EXPECT_EQ(all.limbs, (Indices{0, 1, 2, 1}));
  EXPECT_EQ(all.flip, (Indices{1, 0, 2}));
  EXPECT_EQ(merge_skeleton(all, {.names = {"d", "d"}}), (Indices{3, 4}));
  EXPECT_EQ(all.flip, Indices{});
  EXPECT_THROW(merge_skeleton(all, numbered_skeleton(kMaxKeypoints)), InputError);
}

TEST(Corners, RunClockwiseFromTheTopLeftWhateverTheBoxsOwnOrder) {
  for (const ExactRotatedBox& box :
       {ExactRotatedBox{5, 5, 4, 1, -0.5, 2}, {5, 5, 0.5, -2, 4, 1}, {5, 5, -4, -1, -0.5, 2}}) {
    const std::vector<Point> corners = corners_of(box);
    EXPECT_EQ(std::tuple(corners[0].x, corners[0].y, corners[1].x, corners[1].y), std::tuple(1.5, 2, 9.5, 4));
    EXPECT_GT(rotated_box_of(corners).cross(), 0);
  }
}

TEST(Corners, TheSmallestRectangleAroundARectangleIsItself) {
  RandomStream random(1);
  for (int round = 0; round < 1000; ++round) {
    const double angle = round < 8 ? round * M_PI / 4 : random.uniform(0, 7), cos = std::cos(angle),
                 sin = std::sin(angle);
    const double u = random.uniform(2, 200), v = round % 3 == 0 ? u : random.uniform(1, 20);
    const ExactRotatedBox box{
        random.uniform(0, 6e4), random.uniform(0, 6e4), u * cos, u * sin, -v * sin, v * cos};
    std::vector<Point> points = corners_of(box);
    std::swap(points[0], points[round % 4]);
    points.push_back({box.x, box.y});
    EXPECT_GT(iou(smallest_rectangle(points), box), 0.9999) << round;
  }
}

TEST(Corners, AWindowCutsABoxBackAlongItsOwnSides) {
  const ExactRotatedBox box{0, 0, 10, 10, -1, 1};
  const ExactRotatedBox part = part_within(box, {0, -50, 50, 50});
  EXPECT_NEAR(iou(part, ExactRotatedBox{4.5, 4.5, 5.5, 5.5, -1, 1}), 1, 1e-9);
  EXPECT_EQ(part_within(box, {20, 20, 30, 30}).area(), box.area());
}

}  // namespace
}  // namespace frcnn
