#include <ATen/ops/conv2d.h>

#include "ops/cpu/machine.h"
#include "tests/model/same_function.h"

namespace frcnn {
namespace {

const PlanContext kInFloat64{{at::kCPU, at::kDouble}};

const std::vector<Layer> kLayers{
    {.in_channels = 4, .out_channels = 6, .kernel = 3, .stride = 2, .padding = 1, .groups = 2},
    {.in_channels = 16, .out_channels = 32, .kernel = 3, .padding = 1},
    {.in_channels = 4, .out_channels = 6},
    {.in_channels = 8, .out_channels = 6, .stride = 2},
    {.in_channels = 3, .out_channels = 8, .kernel = 7, .stride = 2, .padding = 3},
    {.in_channels = 5, .out_channels = 7, .kernel = 3, .linear = true},
    {.in_channels = 8, .out_channels = 8, .kernel = 7, .padding = 3, .groups = 8}};

at::Tensor convolve(const Layer& layer, const at::Tensor& input, const at::Tensor& weight,
                    const at::Tensor& bias = {}) {
  return at::conv2d(input, weight, bias, layer.stride, layer.padding, 1, layer.groups);
}

void expect_plain_results(const PlanKind& kind, const Layer& layer) {
  const at::Tensor input =
      layer.linear ? leaf({2, layer.in_channels, 3, 3}) : leaf({2, layer.in_channels, 12, 8});
  const at::Tensor weight = leaf(layer.weight_shape());
  const at::Tensor bias = leaf({layer.out_channels});
  const at::Tensor bare = convolve(layer, input, weight, bias);
  const at::Tensor residual = leaf(bare.sizes());
  Tensors leaves{weight, bias};
  if (layer.in_channels > 3) leaves.push_back(input);  // An image needs no gradient.

  const Plan plan = kind.make(layer, kInFloat64);
  expect_same_function(plan->apply(input, weight, {bias}, 1), {bare}, leaves);
  leaves.push_back(residual);
  const at::Tensor whole = bare.add(residual).relu();
  for (const int uses : {1, 2, 3}) {
    const Tensors aliases = plan->apply(input, weight, {bias, residual, false, true}, uses);
    expect_same_function(aliases, Tensors(aliases.size(), whole), leaves);
    expect_same_function({aliases.back()}, {whole}, leaves);
  }
  if (!layer.linear) {
    leaves.back() = leaf({2, layer.out_channels, bare.size(2) / 2, bare.size(3) / 2});
    expect_same_function(plan->apply(input, weight, {bias, leaves.back(), true, false}, 1),
                         {bare.add(leaves.back().repeat_interleave(2, 2).repeat_interleave(2, 3))}, leaves);
  }
  const at::Tensor constant = weight.detach();
  plan->keep(constant);
  EXPECT_TRUE(plan->apply(input, constant, {bias}, 1).front().allclose(bare, 1e-11, 1e-11));
}

TEST(Plans, EachIsThePlainConvolution) {
  for (const PlanKind* kind : kPlanKinds) {
    int cases = 0;
    for (const Layer& layer : kLayers) {
      SCOPED_TRACE(testing::Message() << kind->name << " on layer " << &layer - kLayers.data());
      if (kind->can_run(layer, kInFloat64.placement)) expect_plain_results(*kind, layer);
      for (const auto device : {at::kCPU, at::kCUDA})
        cases += kind->can_run(layer, {device, at::kFloat}) ? 1 : 0;
    }
    EXPECT_GT(cases, 0) << "no layer here suits " << kind->name;
  }
}

TEST(Plans, FollowFromTheLayerTheDeviceTheTypeAndTheConfig) {
  const Layer& stem = kLayers[4];
  EXPECT_EQ(&choose_plan(stem, {{at::kCUDA, at::kBFloat16}}), &kBlockedStem);
  EXPECT_EQ(&choose_plan(stem, {{at::kCUDA, at::kFloat}}), &kCudnnFused);
  EXPECT_EQ(&choose_plan(stem, plan_context({.gpu = {.fused_convolutions = false}}, {at::kCUDA, at::kFloat})),
            &kPlain);
  EXPECT_EQ(&choose_plan(stem, plan_context({.gpu = {.blocked_stem = false}}, {at::kCUDA, at::kBFloat16})),
            &kCudnnFused);
  EXPECT_EQ(&choose_plan(stem, kInFloat64), &kPlain);
  const PlanContext on_cpu{{at::kCPU, at::kFloat}};
  const Layer wide{.in_channels = 128, .out_channels = 128, .kernel = 3, .padding = 1};
  EXPECT_NE(&choose_plan(kLayers[1], on_cpu), &kWinograd);
  EXPECT_EQ(&choose_plan(wide, on_cpu) == &kWinograd, cpu::usable_vectors() != cpu::Vectors::kBaseline);
  EXPECT_EQ(&choose_plan(kLayers[1], plan_context({.cpu = {When::kAlways}}, on_cpu.placement)),
            &kAlwaysWinograd);
  EXPECT_NE(&choose_plan(wide, plan_context({.cpu = {When::kNever}}, on_cpu.placement)), &kWinograd);
  EXPECT_EQ(&choose_plan(kLayers[5], kInFloat64), &kMatrixProduct);
}

// The CPU has no such call as cuDNN's.
TEST(Plans, AFastPathThatThrowsIsGivenUpWithOneWarning) {
  const Layer& layer = kLayers[0];
  const Tensors leaves{leaf({2, 4, 8, 6}), leaf(layer.weight_shape()), leaf({6})};
  const PlanContext own{kInFloat64.placement};
  const Plan plan = kCudnnFused.make(layer, own);
  testing::internal::CaptureStderr();
  for (int call = 0; call < 2; ++call) {
    expect_same_function(plan->apply(leaves[0], leaves[1], {.bias = leaves[2], .relu = true}, 1),
                         {convolve(layer, leaves[0], leaves[1], leaves[2]).relu()}, leaves);
  }
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(log.starts_with("warning: going on without cuDNN's fused convolutions")) << log;
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_TRUE(own.failed.has(FastPath::kFusedConvolutions));
  EXPECT_FALSE(kInFloat64.failed.has(FastPath::kFusedConvolutions)) << "another context is not affected";
}

TEST(Plans, ANarrowStridedProjectionHasTheGradientOfFloat64) {
  const Layer layer{.in_channels = 8, .out_channels = 16, .stride = 2};
  const at::Tensor input = at::randn({2, 8, 200, 336}).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor weight = at::randn(layer.weight_shape()).requires_grad_();
  const auto gradient = [&](const at::Tensor& output) {
    return torch::autograd::grad({output.square().mean()}, {weight}).front();
  };
  const Plan plan = plan_convolution(layer, {{at::kCPU, at::kFloat}});
  EXPECT_TRUE(
      gradient(plan->apply(input, weight, {}, 1).front())
          .allclose(gradient(convolve(layer, input.to(at::kDouble), weight.to(at::kDouble))), 1e-3, 1e-5));
}

}  // namespace
}  // namespace frcnn
