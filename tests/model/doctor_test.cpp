// The check of values, and whole steps with a GPU's choices and kernels under the emulator.

#include "detection/doctor/small_model.h"
#include "detection/infer/folded_model.h"
#include "ops/op_call.h"
#include "tests/model/fixtures.h"
#include "tests/ops/emulator/emulator.h"

namespace frcnn {
namespace {

Subject with_kernels(const Kernels& kernels) {
  return {at::kCPU, [&kernels](const std::function<void()>& work) {
            substitute_cpu_kernels(&kernels);
            work();
            substitute_cpu_kernels(nullptr);
          }};
}

std::vector<std::string> failures_of(const Kernels& kernels) {
  std::vector<std::string> names;
  for (const CheckResult& result : check_values(with_kernels(kernels))) {
    if (!result.problem.empty()) names.push_back(result.name);
  }
  return names;
}

TEST(CheckOfValues, PassesTheEmulatedKernels) {
  EXPECT_EQ(failures_of(emulator::kernels()), std::vector<std::string>{});
}

TEST(CheckOfValues, NamesAKernelThatIsSlightlyWrong) {
  Kernels kernels = emulator::kernels();
  kernels.pool_backward = [](const PoolJob& job, Queue& queue) {
    PoolJob shifted = job;
    shifted.aligned = !job.aligned;
    emulator::kernels().pool_backward(shifted, queue);
  };
  EXPECT_EQ(failures_of(kernels), std::vector<std::string>{"ROIAlign"});
}

// Every run on a GPU begins by rehearsing such a batch.
TEST(EmulatedStep, TakesABatchOfZeros) {
  const Config config = test_config({"train.batch_size=1", "loss.divisor=sampled"});
  TrainStep step(config, kTestClasses, test_weights(config), {at::kCPU, at::kFloat});
  const StepInput input = test_input(config);
  at::Tensor terms;
  with_kernels(emulator::kernels()).run([&] {
    terms = step.differentiate(DeviceBatch(input.buffer.zero_(), input.layout, 0, 1), false).terms();
  });
  EXPECT_EQ(terms.abs().sum().item<double>(), 0);
  EXPECT_EQ(step.parameters().flat().gradients.abs().sum().item<double>(), 0);
}

class EmulatedModel : public testing::TestWithParam<at::ScalarType> {};
INSTANTIATE_TEST_SUITE_P(, EmulatedModel, testing::Values(at::kBFloat16, at::kHalf));

TEST_P(EmulatedModel, StepsAndDetectsWithAtMostTwiceTheCpusError) {
  const at::ScalarType type = GetParam();
  const Model model = small_model(
      {"model.frozen_stages=0", type == at::kHalf ? "test.precision=fp16" : "test.precision=bf16"});
  Tensors exact = step_values(model, at::kCPU, at::kDouble);
  exact.push_back(detection_scores({small_model(), "cpu"}));
  Tensors on_cpu = step_values(model, at::kCPU, type);
  on_cpu.push_back(detection_scores({model, "cpu"}));
  Tensors emulated;
  with_kernels(emulator::kernels()).run([&] {
    emulated = step_values(model, at::kCPU, type, &kBlockedStem);
    emulated.push_back(detection_scores(
        Detector(std::make_unique<FoldedModel>(model, at::kCPU, NetworkWeights(), &kBlockedStem), 1)));
  });
  ASSERT_EQ(exact.size(), 6U);
  for (size_t part = 0; part < exact.size(); ++part) {
    const double error = relative_error(emulated[part], exact[part]);
    const double cpus_error = relative_error(on_cpu[part], exact[part]);
    fmt::print("part {}: {:.1e}, and {:.1e} on the CPU\n", part, error, cpus_error);
    EXPECT_LE(error, 2 * cpus_error) << part;
    EXPECT_LE(cpus_error, 0.25) << part;
  }
}

}  // namespace
}  // namespace frcnn
