#include "tests/model/fixtures.h"

namespace frcnn {
namespace {

enum Term { kRpnClassLoss, kRpnBoxLoss, kRoiClassLoss, kRoiBoxLoss };

const PlanContext kOnCpu{{at::kCPU, at::kFloat}};

TensorMap weights_after(const Config& config, int steps, const PlanContext& plans = kOnCpu) {
  TrainStep step(config, kTestClasses, test_weights(config), plans);
  for (int seed = 0; seed < steps; ++seed) step(test_input(config, {128, 160}, 3, seed), kTestRates);
  return step.parameters().inference_weights();
}

// The ROIs change as the proposals improve, so only the RPN's losses are on the same samples in each step.
TEST(TrainStep, EveryNormLearnsOneBatch) {
  for (const std::string norm : {"frozen", "batch", "group"}) {
    const Config config = test_config({"model.norm=" + norm, "train.batch_size=2", "train.optimizer=adamw"});
    TrainStep step(config, kTestClasses, test_weights(config), kOnCpu);
    const StepInput input = test_input(config, {96, 128});
    const auto rpn_loss = [&] {
      return step(input, {.learning_rate = 0.002})[kFirstLossTerm + kRpnClassLoss].item<double>();
    };
    const double first = rpn_loss();
    for (int i = 0; i < 15; ++i) rpn_loss();
    EXPECT_LT(rpn_loss(), 0.5 * first) << norm;
  }
}

TEST(TrainStep, HalfPrecisionFollowsFloat) {
  const Config config = test_config({"train.batch_size=2"});
  const auto rpn_gradient = [&](at::ScalarType type) {
    TrainStep step(config, kTestClasses, test_weights(config), {{at::kCPU, type}});
    const StepInput input = test_input(config);
    step.differentiate(DeviceBatch(input.buffer, input.layout, 0, 2), false);
    const at::Tensor loss_scale = step.parameters().flat().scalars[kLossScale];
    EXPECT_EQ(loss_scale.item<double>() > 1, type == at::kHalf);
    return step.parameters().named_gradients().at("rpn.head.cls_logits.weight").div(loss_scale);
  };
  const at::Tensor want = rpn_gradient(at::kFloat);
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
    EXPECT_LE(rpn_gradient(type).sub(want).norm().div(want.norm()).item<double>(), 0.05) << type;
  }
}

// In float32, the first step's rounding can make the second one choose another ROI.
TEST(TrainStep, AccumulationChangesNothing) {
  const Config whole = test_config({"model.norm=frozen"}),
               halves = test_config({"model.norm=frozen", "train.accumulate=2"});
  for (const auto& [type, steps] : {std::pair{at::kFloat, 1}, {at::kDouble, 2}}) {
    const PlanContext plans{{at::kCPU, type}};
    EXPECT_LE(distance(weights_after(halves, steps, plans), weights_after(whole, steps, plans)), 1e-6)
        << type;
  }
}

TEST(TrainStep, OnlyTrainableTensorsMove) {
  const Config config = test_config({"model.norm=frozen"});
  const TensorMap before = test_weights(config);
  for (const auto& [name, tensor] : weights_after(config, 1)) {
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    const bool is_frozen = has("body.conv1") || has("layer1.") || has(".bn") || has("downsample.1");
    if (is_frozen || name.ends_with(".weight")) {
      EXPECT_EQ(tensor.bytes == before.at(name).bytes, is_frozen) << name;
    }
  }
}

TEST(TrainStep, ABatchWithoutBoxesHasNoBoxLoss) {
  const Config config = test_config();
  TrainStep step(config, kTestClasses, test_weights(config), kOnCpu);
  const at::Tensor result = step(test_input(config, {128, 160}, 0), kTestRates);
  EXPECT_EQ(result[kFirstLossTerm + kRpnBoxLoss].item<double>(), 0);
  EXPECT_EQ(result[kFirstLossTerm + kRoiBoxLoss].item<double>(), 0);
  EXPECT_GT(result[kFirstLossTerm + kRoiClassLoss].item<double>(), 0);
  EXPECT_EQ(result[kAppliedSteps].item<double>(), 1);
}

TEST(TrainStep, ClassWeightsScaleTheBoxHeadsPositives) {
  const Config config = test_config();
  TrainStep step(config, kTestClasses, test_weights(config), kOnCpu);
  const StepInput input = test_input(config);
  const DeviceBatch batch(input.buffer, input.layout, 0, config.train.batch_size);
  const at::Tensor plain = step.differentiate(batch, false).terms();
  batch.truth.weights.mul_(3);
  const at::Tensor ratios = step.differentiate(batch, false).terms().div(plain);
  EXPECT_NEAR(ratios[kRoiBoxLoss].item<double>(), 3, 1e-5);
  EXPECT_GT(ratios[kRoiClassLoss].item<double>(), 1.01);
  EXPECT_LT(ratios[kRoiClassLoss].item<double>(), 2);
  EXPECT_EQ(ratios[kRpnClassLoss].item<double>(), 1);
}

TEST(TrainStep, ANonFiniteStepLeavesWeightsAndStatisticsAlone) {
  const Config config = test_config({"train.ema=0.9"});
  TrainStep step(config, kTestClasses, test_weights(config), kOnCpu);
  step(test_input(config), kTestRates);
  const TensorMap before = step.parameters().inference_weights();
  const StepInput input = test_input(config, {128, 160}, 3, 1);
  DeviceBatch(input.buffer, input.layout, 0, 1).anchors.weights.fill_(std::nan(""));
  EXPECT_EQ(step(input, kTestRates)[kSkippedSteps].item<double>(), 1);
  EXPECT_EQ(distance(step.parameters().inference_weights(), before), 0);
}

TEST(TrainStep, EachBoxStageHasItsLossesAndLeavesThoseBeforeItAlone) {
  Config config = test_config({"model.class_agnostic_boxes=true"});
  const StepInput input = test_input(config);
  const DeviceBatch batch(input.buffer, input.layout, 0, config.train.batch_size);
  const at::Tensor of_one =
      TrainStep(config, kTestClasses, test_weights(config), kOnCpu).differentiate(batch, false).terms();
  config.model.box_stages = 2;
  TrainStep step(config, kTestClasses, test_weights(config), kOnCpu);
  const at::Tensor of_two = step.differentiate(batch, false).terms();
  EXPECT_EQ(loss_names(step.network()),
            (std::vector<std::string>{"rpn_class_loss", "rpn_box_loss", "roi_class_loss", "roi_box_loss",
                                      "roi2_class_loss", "roi2_box_loss"}));
  ASSERT_EQ(of_two.numel(), 6);
  EXPECT_TRUE(of_two.narrow(0, 0, 4).equal(of_one));
  EXPECT_GT(of_two.min().item<double>(), 0);
  EXPECT_GT(step.parameters().named_gradients().at("roi_heads.box_head2.fc6.weight").norm().item<double>(),
            0);
}

TEST(Schedule, TheAutomaticRateFollowsTheBatchAndTheLength) {
  const auto rate = [](OptimizerKind optimizer, int batch_size, int steps_per_epoch) {
    TrainOptions options{.epochs = 10, .batch_size = batch_size, .optimizer = optimizer};
    resolve_optimizer(options, steps_per_epoch);
    return options.lr;
  };
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kSgd, 8, 10), 0.01);
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kAdamW, 8, 9000), 2e-4);
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kAdamW, 8, 500), 4e-4);
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kAdamW, 2, 500), 2e-4);
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kAdamW, 8, 10), 1e-3);
  EXPECT_DOUBLE_EQ(rate(OptimizerKind::kAdamW, 800, 10), 2e-3);
}

TEST(Schedule, TheAutomaticAverageGrowsWithALongRun) {
  for (const auto& [steps, decay] :
       {std::pair{3, 0.995}, {4000, 0.995}, {20'000, 0.999}, {900'000, 0.9999}}) {
    TrainOptions options{.steps = steps, .ema = kAuto};
    resolve_optimizer(options);
    EXPECT_DOUBLE_EQ(options.ema, decay);
  }
}

TEST(Schedule, WarmsUpAndThenDecays) {
  TrainOptions options{
      .epochs = 20, .lr = 1, .warmup_steps = 4, .decay = Decay::kStep, .decay_at = {0.5, 0.75}};
  const Schedule steps(options, 5);
  EXPECT_EQ(steps.total_steps(), 100);
  for (const auto& [step, rate] : std::map<int, double>{{0, 0.25}, {3, 1}, {49, 1}, {50, 0.1}, {99, 0.01}}) {
    EXPECT_DOUBLE_EQ(steps.rates(step).learning_rate, rate) << step;
  }
  EXPECT_TRUE(steps.validates_after(10));
  EXPECT_FALSE(steps.validates_after(15));

  options.decay = Decay::kCosine;
  options.steps = 13;
  EXPECT_TRUE(Schedule(options, 5).validates_after(13));
  options.steps = 30;
  EXPECT_DOUBLE_EQ(Schedule(options, 5).rates(20).learning_rate, 0.25);

  options.decay = Decay::kLinear;
  options.decay_share = 0.4;
  for (const auto& [step, rate] : std::map<int, double>{{4, 1}, {18, 1}, {24, 0.5}, {27, 0.25}}) {
    EXPECT_NEAR(Schedule(options, 5).rates(step).learning_rate, rate, 1e-12) << step;
  }
  EXPECT_EQ(Schedule(options, 5).steps_before_last(0.1), 27);
  EXPECT_EQ(Schedule(options, 4).validations(), 8);
}

}  // namespace
}  // namespace frcnn
