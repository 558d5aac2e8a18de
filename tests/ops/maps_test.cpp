#include "ops/maps.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/max_pool2d.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "ops/group_norm.h"
#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

class Maps : public OpTest {};
FRCNN_ON_EVERY_BACKEND(Maps);

TEST_P(Maps, MaxPoolAsLibTorchDoes) {
  for (const at::ScalarType type : floating_types()) {
    for (const at::Tensor& map :
         {noise({2, 5, 7, 9}, type), noise({2, 72, 6, 60}, type), noise({1, 8, 1, 1}, type)}) {
      const Tensors got = run({map}, [](const Tensors& in) { return Tensors{max_pool_map(in[0])}; });
      EXPECT_TRUE(near(got[0], values_of(at::max_pool2d(map.to(at::kDouble), {3, 3}, {2, 2}, {1, 1})), 0));
    }
  }
}

TEST_P(Maps, MaxPoolLetsNanThrough) {
  const Tensors got = run({tensor_of({1, NAN, 2, 3, 4}, {1, 1, 1, 5})}, [](const Tensors& in) {
    return Tensors{max_pool_map(in[0]).isnan().to(at::kFloat)};
  });
  EXPECT_TRUE(near(got[0], {1, 1, 0}, 0));
}

TEST_P(Maps, HalveAndSumAsThePlainOpsDo) {
  for (const at::ScalarType type : floating_types()) {
    for (const at::Tensor& map : {noise({2, 37, 2, 4}, type), noise({3, 264, 10, 36}, type)}) {
      const Tensors got =
          run({map}, [](const Tensors& in) { return Tensors{sum_pool_map(in[0]), sum_channels(in[0])}; });
      const at::Tensor exact = map.to(at::kDouble);
      EXPECT_TRUE(near(got[0], values_of(at::avg_pool2d(exact, 2).mul(4)), tolerance_of(type)));
      EXPECT_TRUE(near(got[1], values_of(exact.sum({0, 2, 3})), tolerance_of(type)));
    }
  }
}

TEST_P(Maps, BlocksHoldThePixelsInAFrameOfZeros) {
  for (const at::ScalarType type : floating_types()) {
    const at::Tensor images = noise({2, 3, 4, 260}, type);
    const Tensors got = run({images}, [](const Tensors& in) { return Tensors{space_to_depth(in[0])}; });
    const at::Tensor blocks = images.view({2, 3, 2, 2, 130, 2}).permute({0, 3, 5, 1, 2, 4}).flatten(1, 3);
    EXPECT_TRUE(near(got[0], values_of(at::constant_pad_nd(blocks, {2, 1, 2, 1, 0, 4})), 0));
  }
}

TEST_P(Maps, GroupNormAndItsGradientsAreLibTorchs) {
  // The input, the weight, the bias, and the output's gradient.
  const auto both_passes = [](const Tensors& in, const std::function<at::Tensor(const Tensors&)>& norm) {
    const Tensors leaves{in[0].detach().requires_grad_(), in[1].detach().requires_grad_(),
                         in[2].detach().requires_grad_()};
    const at::Tensor output = norm(leaves);
    Tensors results = torch::autograd::grad({output}, leaves, {in[3]});
    results.push_back(output);
    return results;
  };
  for (const at::ScalarType type : floating_types()) {
    for (const std::vector<int64_t>& shape :
         {std::vector<int64_t>{3, 36, 1, 2}, {2, 264, 9, 31}, {1, 8, 48, 50}}) {
      const at::ScalarType real = type == at::kDouble ? type : at::kFloat;
      const Tensors inputs{noise(shape, type).add(0.7), noise({shape[1]}, real), noise({shape[1]}, real),
                           noise(shape, type)};
      const Tensors got = run(inputs, [&](const Tensors& in) {
        return both_passes(in,
                           [](const Tensors& of) { return normalize_groups(of[0], 4, of[1], of[2], 1e-3); });
      });
      Tensors exact;
      for (const at::Tensor& input : inputs) exact.push_back(input.to(at::kDouble));
      const Tensors wanted =
          both_passes(exact, [](const Tensors& of) { return at::group_norm(of[0], 4, of[1], of[2], 1e-3); });
      for (size_t i = 0; i < got.size(); ++i)
        EXPECT_TRUE(near(got[i], values_of(wanted[i]), tolerance_of(got[i].scalar_type()))) << i;
    }
  }
}

TEST(Map, RefusesOddSidesWhereItNeedsEvenOnes) {
  EXPECT_TRUE(throws([] { sum_pool_map(noise({1, 2, 3, 4})); }, "odd side"));
  EXPECT_TRUE(throws([] { space_to_depth(noise({1, 3, 4, 5})); }, "odd side"));
}

}  // namespace
}  // namespace frcnn
