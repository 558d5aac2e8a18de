// The plans in float32 and bf16, which the CPU's own kernels need, against the plain one in float64.

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>

#include "tests/model/same_function.h"

namespace frcnn {
namespace {

struct Case {
  Layer layer;
  int images;
  int height;
  int width;
};

Layer square(int inputs, int outputs, int kernel, int stride = 1) {
  return {.in_channels = inputs,
          .out_channels = outputs,
          .kernel = kernel,
          .stride = stride,
          .padding = kernel / 2};
}

Layer depthwise(int channels) {
  Layer layer = square(channels, channels, 7);
  layer.groups = channels;
  return layer;
}

// Sizes on both sides of each tile, panel and block of the kernels.
std::vector<Case> cases() {
  std::vector<Case> all{
      {square(64, 80, 3), 2, 45, 58},
      {square(272, 144, 3), 1, 6, 9},
      {square(256, 96, 3), 1, 47, 50},
      {square(16, 16, 3), 70, 7, 7},
      {square(1100, 300, 1), 1, 9, 7},
      {square(24, 70, 1), 3, 41, 43},
      {square(352, 20, 3, 2), 1, 9, 31},
      {square(200, 40, 1, 2), 2, 5, 27},
      {square(32, 16, 3), 0, 4, 4},
      {depthwise(56), 2, 25, 41},
      {depthwise(8), 0, 4, 4},
      {{.in_channels = 3, .out_channels = 40, .kernel = 4, .stride = 4}, 2, 8, 52},
      {{.in_channels = 40, .out_channels = 80, .kernel = 2, .stride = 2}, 2, 7, 26},
      {{.in_channels = 40, .out_channels = 80, .kernel = 2, .stride = 2}, 2, 6, 26},
      {{.in_channels = 33, .out_channels = 21, .kernel = 7, .linear = true}, 13, 7, 7},
      {{.in_channels = 32, .out_channels = 16, .kernel = 3}, 9, 5, 5},
      {{.in_channels = 32, .out_channels = 32, .kernel = 3, .padding = 1, .groups = 4}, 1, 6, 5}};
  for (const Layer& layer : {square(16, 32, 3), square(5, 7, 3), square(7, 6, 3), square(7, 9, 1),
                             square(48, 18, 3, 2), square(16, 8, 1, 2), depthwise(24)}) {
    for (const auto& [height, width] : {std::pair{1, 1}, {1, 9}, {2, 2}, {5, 1}, {4, 8}, {7, 13}})
      all.push_back({layer, 2, height, width});
  }
  return all;
}

// The input, the weight, the bias, and a map that serves as the residual and as the output's gradient.
Tensors random_tensors(const Case& each, at::ScalarType type) {
  const Layer& layer = each.layer;
  const auto side = [&](int of_input) {
    return (of_input + 2 * layer.padding - layer.kernel) / layer.stride + 1;
  };
  return {at::randn({each.images, layer.in_channels, each.height, each.width}).to(type),
          at::randn(layer.weight_shape()).div(layer.kernel * std::sqrt(layer.in_channels)).to(type),
          at::randn({layer.out_channels}).to(type),
          at::randn({each.images, layer.out_channels, side(each.height), side(each.width)}).to(type)};
}

Tensors results_of(const PlanKind& kind, const Layer& layer, Tensors in, at::ScalarType type) {
  for (at::Tensor& tensor : in) tensor = tensor.to(type).detach().requires_grad_();
  const Plan plan = kind.make(layer, {{at::kCPU, type}});
  const Tensors output = plan->apply(in[0], in[1], {in[2]}, 1);
  Tensors results = torch::autograd::grad(output, {in[0], in[1], in[2]}, {in[3]});
  results.push_back(output.front().detach());

  const at::NoGradGuard no_gradients;
  plan->keep(in[1].detach());
  const at::Tensor weight = plan->reads_weight() ? in[1] : in[1].to(at::kMeta);
  for (const bool relu : {false, true}) {
    for (const at::Tensor& residual : {at::Tensor(), in[3]})
      results.push_back(
          plan->apply(in[0], weight, {relu ? in[2] : at::Tensor(), residual, false, relu}, 1).front());
  }
  if (in[3].size(2) % 2 == 0 && in[3].size(3) % 2 == 0) {
    const at::Tensor coarser = in[3].slice(2, 0, {}, 2).slice(3, 0, {}, 2);
    results.push_back(plan->apply(in[0], weight, {in[2], coarser, true, false}, 1).front());
  }
  return results;
}

// No single value is off by more than `share` of the largest.
void expect_plain_results(const PlanKind& kind, const Layer& layer, const Tensors& in, double share) {
  const Tensors got = results_of(kind, layer, in, in[0].scalar_type());
  const Tensors want = results_of(kPlain, layer, in, at::kDouble);
  for (size_t index = 0; index < want.size(); ++index) {
    ASSERT_EQ(got[index].sizes(), want[index].sizes());
    if (want[index].numel() == 0) continue;
    EXPECT_LE(got[index].sub(want[index]).abs().max().item<double>(),
              share * want[index].abs().max().item<double>())
        << "result " << index;
  }
}

TEST(CpuPlans, EachIsThePlainConvolutionOnOddSizesBordersAndSingleCells) {
  for (const PlanKind* kind : {&kWinograd, &kDirect, &kDepthwise, &kPlain}) {
    int count = 0;
    for (const Case& each : cases()) {
      const Layer& layer = each.layer;
      for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
        if (!kind->can_run(layer, {at::kCPU, type})) continue;
        SCOPED_TRACE(testing::Message()
                     << kind->name << " in " << type << " of " << at::IntArrayRef(layer.weight_shape())
                     << " on " << each.height << " x " << each.width);
        expect_plain_results(*kind, layer, random_tensors(each, type), type == at::kFloat ? 1e-5 : 1.0 / 128);
        ++count;
      }
    }
    EXPECT_GE(count, 10) << kind->name;
  }
}

TEST(CpuPlans, WinogradSkipsOnlyTheZerosOfAGradient) {
  const Case each{square(32, 48, 3), 2, 22, 19};
  for (const auto& [y, x] : {std::pair{0, 0}, {3, 4}, {8, 7}, {21, 18}}) {
    const Tensors in = random_tensors(each, at::kFloat);
    in[3].zero_();
    expect_plain_results(kWinograd, each.layer, in, 1e-5);
    in[3][1][47][y][x].fill_(-2);
    expect_plain_results(kWinograd, each.layer, in, 1e-5);
  }
}

// So much of this gradient is live that the larger tiles are less work.
TEST(CpuPlans, WinogradSkipsOnlyTheZerosWithLargeTilesToo) {
  const Case each{square(64, 64, 3), 1, 70, 75};
  for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
    const Tensors in = random_tensors(each, type);
    in[3].slice(2, 0, 24).slice(3, 13).zero_();
    expect_plain_results(kWinograd, each.layer, in, type == at::kFloat ? 1e-5 : 1.0 / 128);
  }
}

TEST(CpuPlans, InFloatTheOtherImagesOfABatchChangeNoBit) {
  const at::NoGradGuard no_gradients;
  for (const int side : {12, 30, 60}) {
    const Case each{square(32, 32, 3), 9, side, side};
    const Tensors in = random_tensors(each, at::kFloat);
    const Plan plan = kWinograd.make(each.layer, {{at::kCPU, at::kFloat}});
    const auto first_of = [&](int count) { return plan->forward(in[0].slice(0, 0, count), in[1], {})[0]; };
    EXPECT_TRUE(first_of(1).equal(first_of(9))) << side;
  }
}

TEST(CpuPlans, ALinearLayerSkipsOnlyTheZerosOfAGradient) {
  for (const auto& [rows, outputs] : {std::pair{517, 70}, {3, 520}}) {
    const Case each{{.in_channels = 21, .out_channels = outputs, .kernel = 7, .linear = true}, rows, 7, 7};
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      const Tensors in = random_tensors(each, type);
      for (const double least : {1.1, 9.0}) {
        in[3].masked_fill_(in[3].lt(least), 0);
        expect_plain_results(kDirect, each.layer, in, type == at::kFloat ? 1e-5 : 1.0 / 128);
      }
    }
  }
}

TEST(CpuPlans, ANanReachesTheResults) {
  const Case each{square(16, 16, 3), 1, 9, 9};
  for (const PlanKind* kind : {&kWinograd, &kDirect}) {
    const Tensors in = random_tensors(each, at::kFloat);
    in[0][0][3][4][4].fill_(NAN);
    in[3].zero_()[0][3][4][4].fill_(NAN);
    for (const at::Tensor& result : results_of(*kind, each.layer, in, at::kFloat))
      EXPECT_TRUE(result.isnan().any().item<bool>()) << kind->name;
  }
}

TEST(CpuPlans, TheNumberOfThreadsChangesNoBit) {
  const int threads = at::get_num_threads();
  const Case each{square(64, 80, 3), 2, 45, 58};
  const Tensors in = random_tensors(each, at::kFloat);
  for (const auto& [kind, type] :
       {std::pair{&kWinograd, at::kFloat}, {&kWinograd, at::kBFloat16}, {&kDirect, at::kFloat}}) {
    at::set_num_threads(1);
    const Tensors alone = results_of(*kind, each.layer, in, type);
    // With 40, Winograd's tiles are too few for each thread to have its own.
    for (const int count : {9, 40}) {
      at::set_num_threads(count);
      const Tensors together = results_of(*kind, each.layer, in, type);
      for (size_t index = 0; index < alone.size(); ++index)
        EXPECT_TRUE(together[index].equal(alone[index])) << kind->name << ", result " << index;
    }
  }
  at::set_num_threads(threads);
}

}  // namespace
}  // namespace frcnn
