#include "ops/epilogue.h"

#include <cmath>

#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

class Epilogues : public OpTest {};
FRCNN_ON_EVERY_BACKEND(Epilogues);

TEST_P(Epilogues, AddAndRectifyAsThePlainOpsDo) {
  for (const at::ScalarType type : floating_types()) {
    for (const int channels : {5, 72}) {
      const Tensors inputs{noise({2, channels, 6, 34}, type), noise({channels}, type),
                           noise({2, channels, 6, 34}, type), noise({2, channels, 3, 17}, type)};
      const Tensors got = run(inputs, [](const Tensors& in) {
        return Tensors{
            apply_epilogue(in[0].clone(), {.bias = in[1]}),
            apply_epilogue(in[0].clone(), {.residual = in[2], .relu = true}),
            apply_epilogue(in[0].clone(), {.bias = in[1], .residual = in[3], .upsample_residual = true})};
      });
      const at::Tensor values = inputs[0].to(at::kDouble);
      const at::Tensor biased = values.add(inputs[1].view({-1, 1, 1}));
      const Tensors wanted{biased, values.add(inputs[2]).relu(),
                           biased.add(inputs[3].repeat_interleave(2, 2).repeat_interleave(2, 3))};
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(near(got[i], values_of(wanted[i]), tolerance_of(type))) << i;
      }
    }
  }
}

TEST_P(Epilogues, SumGradientsUnderTheMask) {
  for (const at::ScalarType type : floating_types()) {
    for (const int channels : {5, 24}) {
      Tensors inputs(4);
      for (at::Tensor& input : inputs) input = noise({3, channels, 7, 9}, type);
      inputs[3].relu_();
      const Tensors got = run(inputs, [](const Tensors& in) {
        return Tensors{sum_gradients({in[0]}, in[3]), sum_gradients({in[0], in[1]}, {}),
                       sum_gradients({in[0], in[1], in[2]}, in[3])};
      });
      const at::Tensor two = inputs[0].to(at::kDouble).add(inputs[1]);
      const Tensors wanted{inputs[0].mul(inputs[3].gt(0)), two, two.add(inputs[2]).mul(inputs[3].gt(0))};
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(near(got[i], values_of(wanted[i]), tolerance_of(type))) << i;
      }
    }
  }
}

TEST_P(Epilogues, LetNanThrough) {
  const Tensors got = run({tensor_of({std::nan(""), -1}, {1, 2, 1, 1})}, [](const Tensors& in) {
    return Tensors{apply_epilogue(in[0].clone(), {.relu = true}).isnan().to(at::kFloat)};
  });
  EXPECT_TRUE(near(got[0], {1, 0}, 0));
}

TEST(Epilogue, RefusesMapsThatDoNotFit) {
  const at::Tensor odd = noise({1, 2, 3, 4});
  EXPECT_TRUE(throws(
      [&] { apply_epilogue(odd, {.residual = noise({1, 2, 1, 2}), .upsample_residual = true}); }, "twice"));
  EXPECT_TRUE(throws([&] { apply_epilogue(odd, {.bias = noise({3})}); }, "bias"));
  EXPECT_TRUE(throws([&] { sum_gradients({odd, noise({1, 2, 3, 5})}, {}); }, "a part"));
}

}  // namespace
}  // namespace frcnn
