#include <cmath>

#include "detection/eval/results_file.h"
#include "tests/eval/scene.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

constexpr double kTolerance = 1e-12;

TEST(Evaluation, PerfectDetectionsGiveOneAndAbsentSizesAndClassesNothing) {
  const Evaluation result =
      Scene().add({object_at(0), object_at(20)}, {detection_at(0, 0.9F), detection_at(20, 0.8F)}).evaluated();
  EXPECT_EQ(result.ap, 1);
  EXPECT_EQ(result.ap_small, 1);
  EXPECT_EQ(result.ar1, 0.5);
  EXPECT_EQ(result.ar10, 1);
  EXPECT_FALSE(result.ap_large);
  EXPECT_FALSE(result.per_class[1].ap);
}

TEST(Evaluation, NoDetectionsGiveZeroAndNoObjectsNothing) {
  const Evaluation blind = Scene().add({object_at(0)}, {}).evaluated();
  EXPECT_EQ(blind.ap, 0);
  EXPECT_EQ(blind.outcomes.missed, 1);
  EXPECT_FALSE(blind.best_f1);
  EXPECT_FALSE(Scene().add({}, {detection_at(0, 0.9F)}).evaluated().ap);
  EXPECT_FALSE(Scene().evaluated().ap);
}

TEST(Evaluation, InterpolatesAsCocoAndVocDo) {
  // Correct, false, correct: precision 1 up to recall 0.5, and 2/3 from there.
  const Evaluation result = Scene()
                                .add({object_at(0), object_at(20)},
                                     {detection_at(0, 0.9F), detection_at(50, 0.8F), detection_at(20, 0.7F)})
                                .evaluated();
  EXPECT_NEAR(*result.ap, (51 + 50 * 2.0 / 3) / 101, kTolerance);
  EXPECT_NEAR(*result.voc_11_point, (6 + 5 * 2.0 / 3) / 11, kTolerance);
  EXPECT_NEAR(*result.voc_all_points, (1 + 2.0 / 3) / 2, kTolerance);
  EXPECT_EQ(result.precision_by_recall.at(50), 1);
  EXPECT_EQ(result.precision_by_recall.at(51), 2.0 / 3);
}

TEST(Evaluation, AnIouOfTwoThirdsPassesFourOfTenThresholds) {
  const Evaluation result = Scene().add({object_at(0)}, {detection_at(2, 0.9F)}).evaluated();
  EXPECT_NEAR(*result.ap, 0.4, kTolerance);
  EXPECT_EQ(result.ap50, 1);
  EXPECT_EQ(result.ap75, 0);
}

TEST(Evaluation, MatchesAndExplainsByTheOverlapThatItIsGiven) {
  const auto with_keypoint = [](auto item, float x) {
    item.shape = std::make_shared<const Shape>(Shape{.keypoints = {{{x, 0}, 2}}});
    return item;
  };
  const Overlap nearness = [](const Result& result, const Object& object) {
    return 1 - std::abs(result.shape->keypoints[0].at.x - object.shape->keypoints[0].at.x) / 100.0;
  };
  // The first box misses the object and its keypoint is near. With the second it is the other way round.
  Scene scene;
  scene.add({with_keypoint(object_at(0), 0)},
            {with_keypoint(detection_at(50, 0.8F), 28), with_keypoint(detection_at(0, 0.9F), 80)});
  const Evaluation by_boxes = scene.evaluated();
  EXPECT_EQ(by_boxes.ap, 1);

  // An overlap of 0.72 passes five of the ten thresholds, at a precision of a half.
  const Evaluation by_keypoints = scene.evaluated({.overlap = nearness});
  EXPECT_NEAR(*by_keypoints.ap, 0.25, kTolerance);
  EXPECT_EQ(by_keypoints.outcomes.correct, 1);
  EXPECT_EQ(by_keypoints.outcomes.poor_location, 1);
}

TEST(Evaluation, ADetectionInAnImageWithoutObjectsIsFalse) {
  Scene scene;
  scene.add({object_at(0)}, {detection_at(0, 0.5F)}).add({}, {detection_at(0, 0.9F)});
  EXPECT_EQ(scene.evaluated().ap, 0.5);
}

TEST(Evaluation, ACrowdExcusesEveryDetectionInside) {
  const Object crowd{100, 0, 100, 100, 10'000, 0, true};
  const Evaluation result = Scene()
                                .add({object_at(0), crowd}, {detection_at(110, 0.9F), detection_at(130, 0.8F),
                                                             detection_at(0, 0.7F)})
                                .evaluated();
  EXPECT_EQ(result.ap, 1);
  EXPECT_EQ(result.voc_all_points, 1);
  EXPECT_EQ(result.outcomes.objects, 1);
  EXPECT_EQ(result.outcomes.mistakes(), 0);
}

TEST(Evaluation, ADifficultObjectIsNeitherFoundNorMissed) {
  Object difficult = object_at(20);
  difficult.difficult = true;
  EXPECT_EQ(Scene().add({object_at(0), difficult}, {detection_at(0, 0.5F)}).evaluated().ap, 1);

  Scene scene;
  scene.add({object_at(0), difficult}, {detection_at(0, 0.5F), detection_at(20, 0.9F)});
  EXPECT_EQ(scene.evaluated().ap, 1);

  // COCO's matching excuses one detection of it, and VOC's all.
  scene.detections[0].push_back(detection_at(20, 0.8F));
  EXPECT_EQ(scene.evaluated().ap, 0.5);
  EXPECT_EQ(scene.evaluated().voc_all_points, 1);
}

TEST(Evaluation, OnlyCocoFallsBackOnTheSecondBestObject) {
  const Evaluation result =
      Scene().add({object_at(0), object_at(2)}, {detection_at(0, 0.9F), detection_at(0, 0.8F)}).evaluated();
  EXPECT_EQ(result.ap50, 1);
  EXPECT_EQ(result.voc_all_points, 0.5);
}

TEST(Evaluation, TheBestF1ThresholdLiesBetweenTwoScores) {
  Scene scene;
  scene.add({object_at(0), object_at(20)},
            {detection_at(0, 0.875F), detection_at(20, 0.75F), detection_at(50, 0.25F)});
  EXPECT_EQ(scene.evaluated().best_f1.value().score_threshold, 0.5);
  EXPECT_EQ(scene.evaluated().shared.f1(), 1);

  // Three false detections tie with the second object: F1 4/7 with them, and 2/3 without.
  for (const float x : {70.0F, 90.0F, 110.0F}) scene.detections[0].push_back(detection_at(x, 0.75F));
  EXPECT_EQ(scene.evaluated().best_f1.value().score_threshold, 0.8125);
  EXPECT_EQ(scene.evaluated().shared.f1(), 2.0 / 3);
}

TEST(Evaluation, CountsAreUnbiasedWhereTheDetectionsEqualTheObjectsInNumber) {
  Scene scene;
  scene.add({object_at(0), object_at(20)}, {detection_at(0, 0.875F), detection_at(50, 0.125F)});
  scene.add({object_at(0)}, {detection_at(0, 0.75F), detection_at(50, 0.375F)});
  const Evaluation result = scene.evaluated();
  EXPECT_EQ(result.best_f1.value().count_bias(), -1.0 / 3);
  const OperatingPoint unbiased = result.unbiased_count.value();
  EXPECT_EQ(unbiased.score_threshold, 0.25);
  EXPECT_EQ(unbiased.count_bias(), 0);
  EXPECT_EQ(unbiased.count_error(), 2.0 / 3);  // One image has one too few, and the other one too many.
  EXPECT_EQ(result.by_threshold.at(0).count_error(), 1.0 / 3);
  EXPECT_EQ(result.by_threshold.at(75).kept, 2);
  EXPECT_EQ(result.by_threshold.at(76).kept, 1);
  EXPECT_FALSE(
      Scene().add({object_at(0), object_at(20)}, {detection_at(0, 0.5F)}).evaluated().unbiased_count);
}

TEST(Evaluation, AGivenThresholdMovesTheErrorsAndNotTheAp) {
  Scene scene;
  scene.add({object_at(0), object_at(20)}, {detection_at(0, 0.875F), detection_at(20, 0.25F)});
  const Evaluation strict = scene.evaluated({.outcome_threshold = 0.5});
  EXPECT_EQ(strict.ap, 1);
  EXPECT_EQ(strict.best_f1.value().f1(), 1);
  EXPECT_EQ(strict.outcomes.missed, 1);
  EXPECT_EQ(strict.per_class[0].shared.recall(), 0.5);
}

TEST(Evaluation, ExplainsEachKindOfError) {
  const Evaluation result =
      Scene()
          .add({object_at(0), object_at(100), object_at(200), object_at(300, 1)},
               {detection_at(0, 0.5F), detection_at(1, 0.5F), detection_at(100, 0.9F, 1),
                detection_at(206, 0.9F), detection_at(400, 0.9F, 1), detection_at(300, 0.125F)})
          .evaluated();
  EXPECT_EQ(result.outcomes.correct, 1);
  for (const ErrorField& field : kErrorFields) EXPECT_EQ(result.outcomes.*field.count, 1) << field.name;
  const std::map<Confusion, int> expected{{{0, 0}, 1}, {{0, 1}, 1}, {{0, 2}, 1},
                                          {{1, 2}, 1}, {{2, 0}, 2}, {{2, 1}, 1}};
  EXPECT_TRUE(result.confusion == expected);
}

TEST(Evaluation, LeavesOutTheDetectionsOfADivergedModel) {
  Scene scene;
  scene.add({object_at(0)}, {detection_at(NAN, 0.9F), detection_at(50, NAN), detection_at(INFINITY, 1),
                             detection_at(0, 0.5F)});
  testing::internal::CaptureStderr();
  EXPECT_EQ(scene.evaluated().ap, 1);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("left out 3"), std::string::npos);
}

TEST(Results, ReadBackExactlyWithTheOriginalIds) {
  Scene scene;
  scene.add({object_at(0)}, {detection_at(0.1F, 1.0F / 3), detection_at(1e-7F, 1e-30F, 1)});
  scene.add({object_at(5, 1)}, {detection_at(5.3F, 0.7F, 1)}).add({}, {});
  scene.split.images[0].id = {"18446744073709551617"};
  scene.split.images[1].id = {"a \"b\"", false};
  const TempDir folder;
  const fs::path file = folder.path() / "results.json";
  write_results(file, scene.split, scene.classes, scene.results());

  EXPECT_NE(read_file(file, 1000).find(R"("image_id":18446744073709551617,"category_id":90,)"),
            std::string::npos);
  const SplitResults read = map_results(read_results_file(file), scene.split, scene.classes);
  EXPECT_EQ(read.at(0).at(0).x, double{0.1F});
  EXPECT_EQ(read.at(0).at(1).score, double{1e-30F});
  EXPECT_EQ(to_json(evaluate(scene.split, scene.classes, read, {})), to_json(scene.evaluated()));
}

}  // namespace
}  // namespace frcnn
