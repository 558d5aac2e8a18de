#include "ops/convnext.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linspace.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

// The inputs are the map, the bias, the weight, the shift, the residual, the factors and the output's
// gradient.
using Function = std::function<at::Tensor(const Tensors&)>;

at::Tensor per_channel(const at::Tensor& values) { return values.view({1, -1, 1, 1}); }

Tensors both_passes(Tensors in, const std::vector<int>& learning, const Function& function) {
  Tensors leaves;
  for (const int index : learning) leaves.push_back(in[index] = in[index].detach().requires_grad_());
  const at::Tensor output = function(in);
  Tensors results = torch::autograd::grad({output}, leaves, {in.back()});
  results.push_back(output);
  return results;
}

class ConvNext : public OpTest {
 protected:
  // Fewer and more channels than a warp and a block have threads, and fewer and more cells than a run.
  void expect_same(const std::vector<int>& learning, const Function& ours, const Function& plain) const {
    for (const at::ScalarType type : floating_types()) {
      for (const std::vector<int64_t>& shape : {std::vector<int64_t>{3, 40, 5, 7},
                                                {2, 5, 1, 3},
                                                {1, 8, 1, 1},
                                                {2, 259, 2, 1},
                                                {1, 2080, 3, 1},
                                                {2, 16, 33, 35},
                                                {0, 8, 2, 2}}) {
        const at::ScalarType real = type == at::kDouble ? type : at::kFloat;
        const Tensors inputs{noise(shape, type, 2).add(0.7),
                             noise({shape[1]}, type),
                             noise({shape[1]}, real),
                             noise({shape[1]}, real),
                             noise(shape, type),
                             noise({shape[0]}, real),
                             noise(shape, type)};
        const Tensors got = run(inputs, [&](const Tensors& in) { return both_passes(in, learning, ours); });
        Tensors exact;
        for (const at::Tensor& input : inputs) exact.push_back(input.to(at::kDouble));
        const Tensors wanted = both_passes(exact, learning, plain);
        for (size_t i = 0; i < got.size(); ++i) {
          EXPECT_TRUE(near(got[i], values_of(wanted[i]), tolerance_of(got[i].scalar_type())))
              << "result " << i << " of " << at::IntArrayRef(shape);
        }
      }
    }
  }
};
FRCNN_ON_EVERY_BACKEND(ConvNext);

at::Tensor plain_norm(const at::Tensor& map, const Tensors& in) {
  return at::layer_norm(map.permute({0, 2, 3, 1}), {map.size(1)}, in[2], in[3], 1e-3).permute({0, 3, 1, 2});
}

TEST_P(ConvNext, LayerNormAndItsGradientsAreLibTorchs) {
  expect_same(
      {0, 1, 2, 3}, [](const Tensors& in) { return apply_layer_norm(in[0], in[1], {in[2], in[3], 1e-3}); },
      [](const Tensors& in) { return plain_norm(in[0].add(per_channel(in[1])), in); });
}

TEST_P(ConvNext, LayerNormNeedsNoBiasAndKeepsItsDigitsFarFromZero) {
  const Tensors inputs{noise({1, 40, 3, 3}).add(100), noise({40}), noise({40}), noise({40})};
  const Tensors got = run(
      inputs, [](const Tensors& in) { return Tensors{apply_layer_norm(in[0], {}, {in[2], in[3], 1e-3})}; });
  Tensors exact;
  for (const at::Tensor& input : inputs) exact.push_back(input.to(at::kDouble));
  EXPECT_TRUE(near(got[0], values_of(plain_norm(exact[0], exact)), tolerance_of(at::kFloat)));
}

TEST_P(ConvNext, GeluAndItsGradientsAreLibTorchs) {
  expect_same(
      {0, 1}, [](const Tensors& in) { return apply_gelu(in[0], in[1]); },
      [](const Tensors& in) { return at::gelu(in[0].add(per_channel(in[1]))); });
}

TEST_P(ConvNext, GeluIsRightToTheLastDigitsAndLetsNanThrough) {
  const at::Tensor map = at::linspace(-12, 12, 64 * 320).view({1, 64, 320, 1});
  const Tensors inputs{map, map.new_ones(map.sizes())};
  const auto gelu = [](const Tensors& in) { return apply_gelu(in[0], {}); };
  const Tensors got = run(inputs, [&](const Tensors& in) { return both_passes(in, {0}, gelu); });
  const Tensors wanted = both_passes({map.to(at::kDouble), inputs[1].to(at::kDouble)}, {0},
                                     [](const Tensors& in) { return at::gelu(in[0]); });
  EXPECT_TRUE(near(got[0], values_of(wanted[0]), 1e-6));
  EXPECT_TRUE(near(got[1], values_of(wanted[1]), 3e-7));

  const Tensors extremes = run({tensor_of({NAN, 3e38, -3e38, 0}, {1, 4, 1, 1})},
                               [&](const Tensors& in) { return Tensors{gelu(in).nan_to_num(-1)}; });
  EXPECT_TRUE(near(extremes[0], {-1, 3e38, 0, 0}, 1e-7));
}

TEST_P(ConvNext, TheLayerScaleAndItsGradientsAreLibTorchs) {
  expect_same(
      {0, 1, 2, 4}, [](const Tensors& in) { return apply_layer_scale(in[0], in[1], {in[4], in[2], in[5]}); },
      [](const Tensors& in) {
        return in[0]
            .add(per_channel(in[1]))
            .mul(per_channel(in[2]))
            .mul(in[5].view({-1, 1, 1, 1}))
            .add(in[4]);
      });
}

}  // namespace
}  // namespace frcnn
