#include <ATen/Context.h>
#include <ATen/ops/zeros.h>
#include <c10/core/StreamGuard.h>

#include <future>
#include <set>

#ifdef FRCNN_WITH_CUDA
#include <c10/cuda/CUDAFunctions.h>
#endif

#include "common/text.h"
#include "detection/device/fast_paths.h"
#include "detection/device/gpu_lock.h"
#include "detection/device/scoped_settings.h"
#include "detection/doctor/small_model.h"
#include "detection/infer/detector.h"
#include "detection/train/result_queue.h"
#include "tests/model/fixtures.h"

namespace frcnn {
namespace {

constexpr std::array kVariants{
    "model.norm=frozen",
    "model.norm=batch",
    "model.norm=group",
    "model.neck=c4 model.class_agnostic_boxes=true",
    "model.head_norm=batch model.rpn_convolutions=2 model.head_convolutions=2",
    "model.pooling.mode=max loss.box=giou",
    "model.backbone=convnext_atto model.stochastic_depth=0.2 model.box_stages=3 loss.quality=1"};

class CudaStep : public testing::Test {
 protected:
  void SetUp() override {
    device = parse_device("auto");
    const char* required = std::getenv("FRCNN_REQUIRE_CUDA");
    if (device.is_cpu() && required != nullptr && std::string_view(required) == "1")
      FAIL() << "there is no GPU";
    if (device.is_cpu()) GTEST_SKIP() << "there is no GPU";
    stream.reset_stream(side_stream(device));
    at::globalContext().setAllowTF32CuDNN(false);
    at::globalContext().setAllowTF32CuBLAS(false);
    cudnn.emplace(/*autotune=*/false, /*deterministic=*/true);
  }

  void TearDown() override {
    for (const FastPath path : kFastPaths) EXPECT_FALSE(failed.has(path)) << name_of(path);
  }

  // The weights after steps on two canvases by turns, from one device buffer as the feeder would give them.
  TensorMap train(const Config& config, const Placement& placement, int steps, int expected_graphs) const {
    TrainStep step(config, kTestClasses, test_weights(config), {placement, failed});
    const at::Tensor buffer = test_input(config, {128, 192}).buffer.to(placement.device);
    step.fit({StepInput{test_input(config, {128, 192}).layout, buffer}});
    for (int seed = 0; seed < steps; ++seed) {
      const StepInput host = test_input(config, {128, seed % 2 == 0 ? 128 : 192}, 3, seed);
      step({host.layout, buffer.narrow(0, 0, host.buffer.numel()).copy_(host.buffer)},
           {.learning_rate = 0.001 * (seed + 1), .average_decay = 0.5});
    }
    EXPECT_EQ(step.graph_count(), expected_graphs);
    return step.parameters().inference_weights();
  }

  DeviceContext context() const { return DeviceContext(device.str(), failed); }

  c10::Device device = c10::kCPU;
  FailedPaths failed;
  std::optional<CudnnSettings> cudnn;
  c10::OptionalStreamGuard stream;
};

// Every fast path is on, as by default. In half precision the CPU's own error is the yardstick.
TEST_F(CudaStep, HasTheLossesAndGradientsOfFloat64) {
  cudnn.emplace(/*autotune=*/false, /*deterministic=*/false);
  std::vector<ModelVariant> variants = checked_variants();
  for (const std::string more : {"model.norm=batch", "model.norm=group", "model.backbone=resnext50_32x4d",
                                 "model.frozen_stages=0 model.class_agnostic_boxes=true train.accumulate=2",
                                 "model.head_norm=group model.rpn_convolutions=2 model.head_convolutions=2",
                                 "model.pooling.mode=max loss.box=giou"})
    variants.push_back({more, split(more, ' ')});
  for (const auto& [variant, overrides] : variants) {
    const Model model = small_model(overrides);
    const Tensors exact = step_values(model, {{at::kCPU, at::kDouble}});
    for (const at::ScalarType type : checked_types(device)) {
      const Tensors got = step_values(model, {{device, type}, failed});
      const Tensors on_cpu = step_values(model, reference_plans(type));
      for (size_t part = 0; part < exact.size(); ++part) {
        // The errors of the four losses may happen to cancel on the CPU.
        const double floor = part == 0 && type != at::kFloat ? 2e-2 : 2e-3;
        EXPECT_LE(relative_error(got[part], exact[part]),
                  std::max(floor, 3 * relative_error(on_cpu[part], exact[part])))
            << variant << " in " << type << ", part " << part;
      }
    }
  }
}

TEST_F(CudaStep, PassesTheCheckOfValues) {
  cudnn.emplace(/*autotune=*/false, /*deterministic=*/false);
  for (const CheckResult& result : check_values({.device = device, .step = step_values, .failed = failed}))
    EXPECT_EQ(result.problem, "") << result.name;
}

TEST_F(CudaStep, TheStreamWorksAfterACaptureThatFails) {
  const at::Tensor values = at::zeros({4}, device);
  for (const bool waits : {false, true}) {
    EXPECT_ANY_THROW(GraphPool().capture([&] {
      values.add_(1);
      if (waits) values.cpu();
      throw RunError("broken off");
    }));
    values.add_(1);
  }
  EXPECT_EQ(values.sum().item<float>(), 8);
}

TEST_F(CudaStep, GraphsGiveTheWeightsOfEagerSteps) {
  for (const std::string variant : kVariants) {
    const Placement placement{device, compute_type(Precision::kAuto, device)};
    const TensorMap eager =
        train(test_config(split(variant + " train.cuda_graphs=false", ' ')), placement, 10, 0);
    EXPECT_EQ(distance(train(test_config(split(variant, ' ')), placement, 10, 2), eager), 0) << variant;
  }
}

#ifdef FRCNN_WITH_CUDA
TEST_F(CudaStep, NeverMakesTheHostWait) {
  const Config config = test_config({"model.norm=frozen", "train.cuda_graphs=false", "loss.divisor=sampled"});
  TrainStep step(config, kTestClasses, test_weights(config),
                 {{device, compute_type(Precision::kAuto, device)}, failed});
  const StepInput host = test_input(config);
  const StepInput input{host.layout, host.buffer.to(device)};
  ResultQueue results(device);
  step(input, kTestRates);

  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
  EXPECT_NO_THROW(EXPECT_TRUE(results.push(2, step(input, kTestRates)).empty()));
  EXPECT_THROW(input.buffer[0].item<int>(), c10::Error) << "the check itself must notice a wait";
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
  EXPECT_GT(results.drain().at(0).gradient_norm, 0);
}
#endif

// These look at no values, so they also pass on a mock of CUDA.
using CudaHost = CudaStep;

TEST_F(CudaHost, GraphsComeBackAfterACaptureRunsOutOfMemory) {
  const at::Tensor values = at::zeros({4}, device);
  bool is_short = false;
  const auto add_one = [&] {
    if (std::exchange(is_short, false)) values.new_empty({int64_t{1} << 40});
    values.add_(1);
  };
  const StepGraphs::Work work{[] {}, add_one};
  StepGraphs graphs(true, device, failed, nullptr);
  ASSERT_TRUE(graphs.begin({1, 64, 64}, 1 << 20, work));
  is_short = true;
  graphs.run({1, 32, 32}, work);
  EXPECT_EQ(graphs.count(), 0);
  for (const int side : {32, 64, 32}) graphs.run({1, side, side}, work);
  EXPECT_EQ(graphs.count(), 2);
}

TEST_F(CudaHost, DetectorsUseOneThreadWithoutTf32AndLeaveTheSettingAlone) {
  const auto ops_with_tf32 = [] {
    return std::ranges::count_if(
        std::array{at::Float32Op::CONV, at::Float32Op::MATMUL}, [](at::Float32Op op) {
          return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
                 at::Float32Precision::TF32;
        });
  };
  at::globalContext().setAllowTF32CuDNN(true);
  at::globalContext().setAllowTF32CuBLAS(true);
  std::set<std::thread::id> threads;
  const auto call = [&] {
    GpuLock(device).run([&] {
      threads.insert(std::this_thread::get_id());
      EXPECT_EQ(ops_with_tf32(), 0);
      EXPECT_FALSE(at::globalContext().allowTF32CuBLAS());
    });
  };
  call();
  std::thread(call).join();
  EXPECT_EQ(threads.size(), 1U);
  EXPECT_EQ(ops_with_tf32(), 2);
  EXPECT_TRUE(at::globalContext().allowTF32CuBLAS());
}

TEST(CudnnSettings, OverlapInAnyOrderAndRestoreTheHosts) {
  at::Context& context = at::globalContext();
  const auto settings = [&] { return std::pair(context.benchmarkCuDNN(), context.deterministicCuDNN()); };
  context.setBenchmarkCuDNN(true);
  std::optional<CudnnSettings> first(std::in_place, /*autotune=*/false, /*deterministic=*/true);
  std::optional<CudnnSettings> second(std::in_place, /*autotune=*/false, /*deterministic=*/false);
  EXPECT_EQ(settings(), std::pair(false, true));
  first.reset();
  EXPECT_EQ(settings(), std::pair(false, false));
  second.reset();
  EXPECT_EQ(settings(), std::pair(true, false));
  context.setBenchmarkCuDNN(false);
}

TEST_F(CudaHost, AMissingEngineIsNoShortageOnAnEmptyGpu) {
  const RunError no_engine("GET was unable to find an engine to execute this computation");
  EXPECT_FALSE(is_out_of_memory(no_engine));
  EXPECT_TRUE(is_out_of_memory(RunError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")));
}

TEST_F(CudaHost, EveryPlanOfAGpuIsChecked) {
  const Subject subject{.device = device, .failed = failed};
  std::set<std::string> names;
  cudnn.emplace(/*autotune=*/false, /*deterministic=*/false);
  for (const Check& check : convolution_checks(subject)) {
    EXPECT_NO_THROW(check.measure()) << check.name;
    names.insert(check.name);
  }
  EXPECT_EQ(names,
            (std::set<std::string>{kPlain.name, kCudnnFused.name, kBlockedStem.name, kMatrixProduct.name}));
}

// Where no kernel runs the values are wrong, but every call that the check makes must be a legal one.
// `TearDown` sees a fast path that has thrown.
TEST_F(CudaHost, EveryWholeModelOfTheCheckRuns) {
  const Subject subject{.device = device, .step = step_values, .failed = failed};
  cudnn.emplace(/*autotune=*/false, /*deterministic=*/false);
  for (const auto list : {convnext_checks, model_checks}) {
    for (const Check& check : list(subject)) EXPECT_NO_THROW(check.measure()) << check.name;
  }
  const std::vector<Check> eager = model_checks({.device = device, .may_capture = false});
  EXPECT_EQ(eager.back().path, FastPath::kFusedConvNext);
}

// It is older than all that LibTorch and CUDA set up, and so is destroyed after them.
std::unique_ptr<Detector> lasting_detector;

TEST_F(CudaHost, ADetectorMayOutliveMain) {
  lasting_detector = std::make_unique<Detector>(small_model(), context());
  const std::vector<uint8_t> pixels(size_t{3} * 64 * 64);
  for (int call = 0; call < 2; ++call) lasting_detector->detect(pixels.data(), {64, 64});
  EXPECT_EQ(lasting_detector->graph_count(), 1);
}

TEST_F(CudaStep, DetectionsAreThoseOfTheCpu) {
  const Config config = test_config({"test.precision=fp32", "test.max_detections=5"});
  const Model model{
      .config = config, .classes = std::vector<ClassInfo>(kTestClasses), .weights = test_weights(config)};
  const StepInput input = test_input(config);
  const at::Tensor pixels = DeviceBatch(input.buffer, input.layout, 0, 1).pixels;
  const auto want =
      Detector(model, DeviceContext("cpu")).detect(pixels.const_data_ptr<uint8_t>(), {128, 160});
  const auto got = Detector(model, context()).detect(pixels.const_data_ptr<uint8_t>(), {128, 160});
  ASSERT_EQ(want.size(), 5U);
  ASSERT_EQ(got.size(), 5U);
  for (size_t index = 0; index < want.size(); ++index) {
    EXPECT_NEAR(got[index].score, want[index].score, 1e-4);
    EXPECT_GT(iou(got[index].box, want[index].box), 0.99);
  }
}

TEST_F(CudaStep, InferenceGraphsGiveTheDetectionsOfEagerRuns) {
  Model model{.config = test_config(),
              .classes = std::vector<ClassInfo>(kTestClasses),
              .weights = test_weights(test_config())};
  const Detector captured(model, context());
  model.config.test.cuda_graphs = false;
  const Detector eager(model, context());
  for (int round = 0; round < 12; ++round) {
    const StepInput input = test_input(model.config, {128, 160}, 3, round);
    const at::Tensor pixels = DeviceBatch(input.buffer, input.layout, 0, 1).pixels;
    const ImageSize size = round % 2 == 0 ? ImageSize{128, 160 - round} : ImageSize{160 - round, 128};
    const std::vector images(1 + round % 4 / 2, RgbImage{pixels.const_data_ptr<uint8_t>(), size});
    const std::vector<Detection> want = eager.detect_batch(images).back();
    const std::vector<Detection> got =
        std::async(std::launch::async, [&] { return captured.detect_batch(images).back(); }).get();
    EXPECT_FALSE(want.empty());
    EXPECT_TRUE(std::ranges::equal(got, want, {}, &Detection::score, &Detection::score)) << round;
  }
  EXPECT_EQ(captured.graph_count(), 4);
  EXPECT_EQ(eager.graph_count(), 0);
}

}  // namespace
}  // namespace frcnn
