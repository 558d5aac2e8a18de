#include <opencv2/core.hpp>

#include "detection/infer/detect_frames.h"
#include "detection/infer/folded_model.h"
#include "tests/model/fixtures.h"

namespace frcnn {
namespace {

class DetectFrames : public testing::Test {
 protected:
  // Of two canvases.
  static InputImage frame(size_t index) {
    const ImageSize size =
        index % 6 == 1 ? ImageSize{150, 100} : ImageSize{100, 110 + static_cast<int>(index)};
    cv::Mat rgb(size.height, size.width, CV_8UC3);
    cv::RNG(index + 1).fill(rgb, cv::RNG::UNIFORM, 0, 256);
    return {rgb, size};
  }

  static Model model() {
    const Config config = test_config({"test.max_detections=5"});
    return {
        .config = config, .classes = std::vector<ClassInfo>(kTestClasses), .weights = test_weights(config)};
  }

  const Detector detector{std::make_unique<FoldedModel>(model(), PlanContext{{at::kCPU, at::kFloat}}), 4};
  size_t used = 0;
};

TEST_F(DetectFrames, GivesEachFrameOfABatchItsOwnDetectionsInOrder) {
  detect_frames(detector, {12, frame}, [&](size_t index, const Frame& image, const Findings& found) {
    const std::vector<Detection>& together = found.detections;
    EXPECT_EQ(index, used++);
    const std::vector<Detection> alone = detector.detect(image.rgb.data, image.size());
    for (size_t row = 0; row < 5; ++row) {
      EXPECT_NEAR(together.at(row).score, alone.at(row).score, 1e-6);
      EXPECT_GT(iou(together[row].box, alone[row].box), 0.999);
    }
    return true;
  });
  EXPECT_EQ(used, 12U);
}

TEST_F(DetectFrames, ThrowsWhenABadFrameIsDueAndStopsWhenAsked) {
  const auto read = [](size_t index) { return index == 2 ? throw InputError("a bad frame") : frame(index); };
  const auto run = [&](size_t most) {
    detect_frames(detector, {12, read},
                  [&](size_t index, const Frame&, const Findings&) { return (used = index + 1) < most; });
  };
  EXPECT_TRUE(refuses([&] { run(12); }, {"a bad frame"}));
  EXPECT_EQ(used, 2U);
  run(1);
  EXPECT_EQ(used, 1U);
}

TEST(Detections, KeepTheirShapesBetweenRanksAndSizes) {
  const Shape points{.keypoints = {{{9, 10}, 0.5F}}, .corners = {{1, 1}, {3, 1}, {3, 2}, {-1, 2}}};
  std::vector<Detection> sent{{{1, 2, 15, 4}, 0.25F, 7, std::make_shared<Shape>(points)},
                              {{5, 6, 7, 8}, 0.125F, 65535}};
  rescale(sent, {10, 20}, {30, 40});
  const Mask mask({{2, 6, 9}, {65000, 0, 65001}});
  sent[0].shape = with_mask(sent[0].shape, {.image = {30, 40}, .runs = mask});
  const std::vector<Detection> got = unpack_detections(pack_detections(sent));
  EXPECT_EQ(
      pack_detections(got),
      (std::vector<float>{2, 6, 30, 12, 0.25, 7, 1, 1, 4,     2, 30,    40, 18, 30, 0.5, 2,     3,     6,
                          3, 6, 6,  -2, 6,    2, 6, 9, 65000, 0, 65001, 10, 18, 14, 24,  0.125, 65535, 0}));
  EXPECT_EQ(got.at(1).shape, nullptr);
}

}  // namespace
}  // namespace frcnn
