#include "frcnn/predictor.h"

#include <algorithm>
#include <future>

#include "common/error.h"
#include "tests/io/models.h"
#include "tests/support/support.h"

namespace frcnn {

bool operator==(const Prediction& a, const Prediction& b) {
  return std::tie(a.x1, a.y1, a.x2, a.y2, a.score, a.label, a.name) ==
         std::tie(b.x1, b.y1, b.x2, b.y2, b.score, b.label, b.name);
}

namespace {

class PredictorTest : public testing::Test {
 protected:
  PredictorTest() {
    write_model(path, small_model());
    std::seed_seq seed{3};
    std::mt19937 random(seed);
    for (uint8_t& value : pixels) value = static_cast<uint8_t>(random());
  }

  ImageView view(int height, int width) const { return {pixels.data(), height, width}; }

  TempDir folder;
  fs::path path = folder.path() / "model.safetensors";
  std::vector<uint8_t> pixels = std::vector<uint8_t>(3 * 100 * 100);
};

TEST_F(PredictorTest, GivesNamedBoxesAboveTheThresholdBestFirst) {
  const Predictor predictor(path);
  EXPECT_EQ(predictor.classes(), (std::vector<std::string>{"cat", "dog"}));
  const std::vector<Prediction> all = predictor.predict(view(40, 70));
  ASSERT_GT(all.size(), 5U);
  EXPECT_TRUE(std::ranges::is_sorted(all, std::greater(), &Prediction::score));
  for (const Prediction& found : all) {
    EXPECT_EQ(found.name, predictor.classes().at(found.label));
    EXPECT_TRUE(0 <= found.x1 && found.x1 < found.x2 && found.x2 <= 70 && found.y2 <= 40);
  }
  const Predictor strict(path, {.min_score = (all[2].score + all[3].score) / 2});
  EXPECT_TRUE(strict.predict(view(40, 70)) == std::vector(all.begin(), all.begin() + 3));
}

TEST_F(PredictorTest, GivesMasksOnlyFromAModelThatHasThem) {
  EXPECT_FALSE(Predictor(path).predict(view(40, 70)).at(0).mask.has_value());
  Model model = small_model({{"cat", {"7"}}}, {"model.masks=true"});
  model.weights.at("roi_heads.mask_predictor.mask_fcn_logits.bias").values<float>()[1] = 20;
  write_model(path, model);
  const std::vector<Prediction> all = Predictor(path).predict(view(40, 70));
  ASSERT_GT(all.size(), 5U);
  for (const Prediction& found : all) {
    const PredictedMask& mask = found.mask.value();
    EXPECT_EQ(std::ssize(mask.pixels), mask.width * mask.height);
    EXPECT_EQ(std::ranges::count(mask.pixels, 1), mask.area);
    if (std::min(found.x2 - found.x1, found.y2 - found.y1) < 3) continue;
    EXPECT_NEAR(mask.left, found.x1, 0.6);
    EXPECT_NEAR(mask.top + mask.height, found.y2, 0.6);
    EXPECT_GT(mask.area, 0.7 * mask.width * mask.height);
  }
}

TEST_F(PredictorTest, GivesKeypointsAndCornersOnlyFromAModelThatHasThem) {
  const Prediction plain = Predictor(path).predict(view(40, 70)).at(0);
  EXPECT_TRUE(plain.keypoints.empty() && plain.corners.empty());
  write_model(path,
              small_model({{"cat", {"7"}}},
                          {"model.keypoints=true", "model.rotated=true", "model.skeleton.names=[ear,wing]",
                           "model.skeleton.classes={cat: 0}", "model.keypoint_head.margin=0"}));
  const Predictor predictor(path);
  EXPECT_EQ(predictor.keypoint_names(), (std::vector<std::string>{"ear", "wing"}));
  const std::vector<Prediction> all = predictor.predict(view(40, 70));
  ASSERT_GT(all.size(), 5U);
  for (const Prediction& found : all) {
    const PredictedKeypoint ear = found.keypoints.at(0), wing = found.keypoints.at(1);
    EXPECT_TRUE(ear.score > 0 && ear.x > found.x1 && ear.x < found.x2 && ear.y > found.y1 &&
                ear.y < found.y2);
    EXPECT_EQ(std::tuple(wing.x, wing.y, wing.score), std::tuple(0, 0, 0));
    EXPECT_TRUE(found.corners.at(0).x < found.corners.at(1).x &&
                found.corners.at(1).y < found.corners.at(2).y);
  }
}

TEST_F(PredictorTest, LayoutAndBatchChangeNothing) {
  const Predictor predictor(path);
  const std::vector<Prediction> expected = predictor.predict(view(40, 70));
  constexpr size_t kRow = 3 * 70;
  std::vector<uint8_t> padded_bgr(40 * (kRow + 5));
  for (size_t at = 0; at < 40 * kRow; ++at) padded_bgr[at + at / kRow * 5] = pixels[at - at % 3 + 2 - at % 3];
  const auto batch =
      predictor.predict_batch({view(90, 30), {padded_bgr.data(), 40, 70, kRow + 5, ImageView::Order::kBgr}});
  EXPECT_FALSE(batch.at(0) == expected);
  EXPECT_TRUE(batch.at(1) == expected);
  EXPECT_TRUE(predictor.predict_batch({}).empty());
}

TEST_F(PredictorTest, ThreadsGetWhatOneThreadGets) {
  const Predictor predictor(path);
  const std::vector<ImageView> images{view(40, 70), view(90, 30), view(100, 100), view(16, 16)};
  const auto expected = predictor.predict_batch(images);
  std::vector<std::future<bool>> threads;
  threads.reserve(images.size());
  for (size_t first = 0; first < images.size(); ++first) {
    threads.push_back(std::async(std::launch::async, [&, first] {
      bool same = true;
      for (size_t turn = first; turn < first + 8; ++turn) {
        same = same && predictor.predict(images[turn % images.size()]) == expected[turn % images.size()];
      }
      return same;
    }));
  }
  for (std::future<bool>& thread : threads) EXPECT_TRUE(thread.get());
}

TEST_F(PredictorTest, WrongInputThrowsAndLeavesItUsable) {
  const fs::path text = folder.write("text.png", "not an image");
  EXPECT_TRUE(refuses([&] { Predictor{text}; }, {"text.png"}));
  EXPECT_TRUE(refuses([&] { Predictor(path, {.device = "abacus"}); }, {"abacus"}));
  EXPECT_TRUE(refuses([&] { Predictor(path, {.min_score = 2}); }, {"min_score"}));
  const Predictor predictor(path);
  EXPECT_TRUE(refuses([&] { predictor.predict({}); }, {"no pixels"}));
  EXPECT_TRUE(refuses([&] { predictor.predict({pixels.data(), 4, 4, 11}); }, {"row_bytes"}));
  EXPECT_TRUE(refuses([&] { predictor.predict_files({text}); }, {"text.png"}));
  EXPECT_FALSE(predictor.predict(view(40, 70)).empty());
}

}  // namespace
}  // namespace frcnn
