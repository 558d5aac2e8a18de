// The check of values, and whole steps with a GPU's choices and kernels under the emulator.

#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>

#include <set>

#include "detection/doctor/small_model.h"
#include "ops/op_call.h"
#include "tests/model/fixtures.h"
#include "tests/ops/emulator/emulator.h"

namespace frcnn {
namespace {

using Names = std::vector<std::string>;

Subject with_kernels(const Kernels& kernels) {
  return {at::kCPU, step_values, [&kernels](const std::function<void()>& work) {
            substitute_cpu_kernels(&kernels);
            work();
            substitute_cpu_kernels(nullptr);
          }};
}

Names failures_of(const Subject& subject) {
  Names names;
  for (const CheckResult& result : check_values(subject)) {
    if (!result.problem.empty()) names.push_back(result.name);
  }
  return names;
}

TEST(CheckOfValues, PassesTheEmulatedKernels) {
  EXPECT_EQ(failures_of(with_kernels(emulator::kernels())), Names{});
}

TEST(CheckOfValues, NamesAKernelThatIsSlightlyWrong) {
  Kernels kernels = cpu::kKernels;
  kernels.pool_backward = [](const PoolJob& job, Queue& queue) {
    PoolJob shifted = job;
    shifted.aligned = !job.aligned;
    emulator::kernels().pool_backward(shifted, queue);
  };
  EXPECT_EQ(failures_of(with_kernels(kernels)), Names{"ROIAlign"});
}

// Each forgets the bias in its backward pass alone.
template <Kernel<CellJob> Kernels::* kKernel>
void expect_named_and_given_up(const std::string& name) {
  Kernels kernels = cpu::kKernels;
  kernels.*kKernel = [](const CellJob& job, Queue& queue) {
    CellJob wrong = job;
    if (job.is_backward()) wrong.bias = nullptr;
    (emulator::kernels().*kKernel)(wrong, queue);
  };
  Subject subject = with_kernels(kernels);
  subject.step = nullptr;
  testing::internal::CaptureStderr();
  EXPECT_EQ(failures_of(subject), Names{name});
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(log.starts_with("warning: going on without fused ConvNeXt kernels, since the check '" + name))
      << log;
  EXPECT_TRUE(subject.failed.has(FastPath::kFusedConvNext));
}

TEST(CheckOfValues, NamesAWrongConvNextKernelAndGoesOnWithoutIt) {
  expect_named_and_given_up<&Kernels::layer_norm>("LayerNorm");
  expect_named_and_given_up<&Kernels::gelu>("GELU");
  expect_named_and_given_up<&Kernels::layer_scale>("layer scale");
}

TEST(CheckOfValues, IgnoresAHostsAutocastAndInferenceMode) {
  const c10::InferenceMode inference;
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutocastCPU, false);
  const Names failures = failures_of({});
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutocastCPU, true);
  EXPECT_EQ(failures, Names{});
}

TEST(CheckOfValues, BlamesNoDeviceForWhatTheCpuCannotDo) {
  Subject subject;
  subject.step = [](const Model&, const PlanContext& plans) {
    return plans.kinds == reference_plans(at::kDouble).kinds ? throw RunError("no backward pass here")
                                                             : Tensors();
  };
  const std::vector<CheckResult> results = check_values(subject);
  EXPECT_EQ(std::ranges::count_if(results, &CheckResult::lacks_reference), std::ssize(checked_variants()));
  EXPECT_TRUE(std::ranges::none_of(results, &CheckResult::has_failed));
  EXPECT_EQ(results.back().problem, "the CPU gives no reference: no backward pass here");
}

// On Intel's Core Ultra, LibTorch throws for such a call.
TEST(CheckOfValues, AsksTheCpuForNoBackwardConvolutionInHalfPrecision) {
  static std::set<at::ScalarType> types;
  const auto note = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (std::string_view(call.name()) == "aten::convolution_backward")
      types.insert(call.inputs()[0].toTensor().scalar_type());
    return nullptr;
  };
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(note).needsInputs(true));
  setenv("ONEDNN_MAX_CPU_ISA", "AVX2_VNNI_2", /*replace=*/1);
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf})
    step_values(small_model(checked_variants().at(1).overrides), reference_plans(type));
  unsetenv("ONEDNN_MAX_CPU_ISA");
  at::removeCallback(handle);
  EXPECT_EQ(types, std::set{at::kFloat});
}

TEST(CheckOfValues, RunsEveryKernel) {
  static std::set<std::string> unused;
  Kernels kernels{};
#define FRCNN_NOTE_USE(name, Job)                   \
  unused.insert(#name);                             \
  kernels.name = [](const Job& job, Queue& queue) { \
    unused.erase(#name);                            \
    cpu::name(job, queue);                          \
  };
  FRCNN_EACH_KERNEL(FRCNN_NOTE_USE)
  const Subject subject = with_kernels(kernels);
  for (const auto list : {kernel_checks, convnext_checks}) {
    for (const Check& check : list(subject)) check.measure();
  }
  EXPECT_EQ(unused, std::set<std::string>{"suppress"})
      << "no model runs that op, which is for Python's `nms`";
}

// All that makes a device run other code for a model.
void add_kinds(const Config& config, std::set<std::string>& kinds) {
  const Network network = describe_network(config.model, kTestClasses);
  std::vector graphs{&network.backbone, &network.rpn_body};
  for (const Graph& graph : network.roi_graphs) graphs.push_back(&graph);
  for (const auto& head : network.roi_heads) kinds.insert(fmt::format("the head {}", head->name()));
  for (const BoxPredictor stage : network.box_predictors)
    kinds.insert(fmt::format("a box stage with one box: {}", network.boxes(stage) == 1));
  for (const Graph* graph : graphs) {
    for (const Node& node : graph->nodes) {
      kinds.insert({fmt::format("op {}", static_cast<int>(node.op)),
                    fmt::format("activation {}", static_cast<int>(node.activation)),
                    fmt::format("a residual: {}, upsampled: {}", node.residual >= 0, node.upsample_residual),
                    fmt::format("drop path: {}", node.drop_path > 0)});
      if (node.layer < 0) continue;
      const Layer& layer = network.layers[node.layer];
      kinds.insert(fmt::format("norm {}", static_cast<int>(layer.norm_kind)));
      if (layer.norm_kind == Norm::kBatch && graph != &network.backbone) kinds.insert("batch norm over ROIs");
      kinds.insert(layer.linear ? "a linear layer"
                                : fmt::format("a {} convolution of side {} and stride {}",
                                              layer.is_depthwise() ? "depthwise"
                                              : layer.groups > 1   ? "grouped"
                                                                   : "dense",
                                              layer.kernel, layer.stride));
    }
  }
  const RoiAlignOptions& pooling = config.model.pooling;
  kinds.insert({fmt::format("neck {}", static_cast<int>(config.model.neck)),
                fmt::format("{} convolutions in the RPN", network.rpn_body.nodes.size()),
                fmt::format("pooling {}", static_cast<int>(pooling.mode)),
                fmt::format("aligned: {}, adaptive: {}", pooling.aligned, pooling.sampling_ratio == 0),
                fmt::format("box loss {}", static_cast<int>(config.loss.box)),
                fmt::format("divisor {}", static_cast<int>(config.loss.divisor)),
                fmt::format("quality: {}", config.loss.quality > 0),
                fmt::format("voting: {}", config.test.detections.voting_iou < 1)});
}

TEST(CheckOfValues, HasEveryKindOfLayerAndHeadThatAShippedConfigHas) {
  std::set<std::string> checked;
  for (const ModelVariant& variant : checked_variants())
    add_kinds(small_model(variant.overrides).config, checked);
  for (const std::string& name : shipped_config_names()) {
    std::set<std::string> kinds;
    add_kinds(load_config(name), kinds);
    for (const std::string& kind : kinds)
      EXPECT_TRUE(checked.contains(kind)) << name << " has " << kind << "; add it to `checked_variants`";
  }
}

// Every run on a GPU begins with a warm-up on such a batch.
TEST(EmulatedStep, TakesABatchOfZeros) {
  const Config config = test_config({"train.batch_size=1", "loss.divisor=sampled"});
  TrainStep step(config, kTestClasses, test_weights(config), {{at::kCPU, at::kFloat}});
  const StepInput input = test_input(config);
  at::Tensor terms;
  with_kernels(emulator::kernels()).run([&] {
    terms = step.differentiate(DeviceBatch(input.buffer.zero_(), input.layout, 0, 1), false).terms();
  });
  EXPECT_EQ(terms.abs().sum().item<double>(), 0);
  EXPECT_EQ(step.parameters().flat().gradients.abs().sum().item<double>(), 0);
}

class EmulatedModel : public testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(, EmulatedModel, testing::Range(size_t{0}, checked_variants().size()));

// With the blocked stem, and a ConvNeXt layer by layer, as on a GPU.
TEST_P(EmulatedModel, StepsAndDetectsWithAtMostTwiceTheCpusError) {
  const ModelVariant variant = checked_variants().at(GetParam());
  const auto values_in = [&](const PlanContext& plans) {
    const at::ScalarType type = plans.placement.compute_type;
    Model model = small_model(variant.overrides);
    model.config.test.precision = type == at::kHalf       ? Precision::kFp16
                                  : type == at::kBFloat16 ? Precision::kBf16
                                                          : Precision::kFp32;
    Tensors values = step_values(model, plans);
    values.push_back(detection_scores(model, plans));
    return values;
  };
  const Tensors exact = values_in(reference_plans(at::kDouble));
  ASSERT_GE(exact.size(), 5U);
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
    const Tensors on_cpu = values_in(reference_plans(type));
    Tensors emulated;
    with_kernels(emulator::kernels()).run([&] {
      emulated = values_in(preferring<kBlockedStem>(preferring<kDepthwise>({{at::kCPU, type}})));
    });
    for (size_t part = 0; part < exact.size(); ++part) {
      const double error = relative_error(emulated[part], exact[part]);
      const double cpus_error = relative_error(on_cpu[part], exact[part]);
      fmt::print("{}, part {}: {:.1e}, and {:.1e} on the CPU\n", variant.name, part, error, cpus_error);
      // The fused kernels round at other places than the CPU, on which the few losses' errors may cancel.
      const bool may_cancel =
          part == 0 && small_model(variant.overrides).config.model.backbone.starts_with("convnext");
      const double one_rounding = type == at::kHalf ? 0x1p-11 : 0x1p-8;
      EXPECT_LE(error, std::max(2 * cpus_error, may_cancel ? one_rounding : 0)) << type << ", part " << part;
      EXPECT_LE(cpus_error, 0.25) << type << ", part " << part;
    }
  }
}

}  // namespace
}  // namespace frcnn
