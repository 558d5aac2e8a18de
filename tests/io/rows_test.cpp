#include "detection/predict/rows.h"

#include <gtest/gtest.h>

namespace frcnn {
namespace {

std::string json_with(const SharedShape& shape) {
  const std::string path = "a.jpg";
  const std::vector<Detection> detections{{{1, 2, 3, 4}, 0.5F, 0, shape}};
  std::vector<ClassInfo> classes(1);
  classes[0].name = "cat";
  const Frame frame;
  return to_json({path, Picture{0, frame}, detections, classes});
}

TEST(Rows, HaveKeypointsAndCornersOnlyWhereADetectionDoes) {
  const std::string box =
      R"({"image":"a.jpg","detections":[{"box":[1.0,2.0,3.0,4.0],"score":0.5,"label":"cat")";
  EXPECT_EQ(json_with(nullptr), box + "}]}");
  const auto shape = std::make_shared<Shape>();
  EXPECT_EQ(json_with(shape), box + "}]}");
  shape->keypoints = {{{1.5F, 2}, 0.25F}, {{3, 4}, 1}};
  EXPECT_EQ(json_with(shape), box + R"(,"keypoints":[[1.5,2.0,0.25],[3.0,4.0,1.0]]}]})");
  shape->keypoints.clear();
  shape->corners = {{2, 2}, {3, 3}, {2, 4}, {1, 3}};
  EXPECT_EQ(json_with(shape), box + R"(,"corners":[[2.0,2.0],[3.0,3.0],[2.0,4.0],[1.0,3.0]]}]})");
}

}  // namespace
}  // namespace frcnn
