#include "ops/masks.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/pixel_shuffle.h>
#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/autograd.h>

#include <bit>

#include "ops/mask_bitmap.h"
#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

class Masks : public OpTest {
 protected:
  // One image with one object. Its bitmap is 2 wide and 3 high, and has its own pixels from (10, 20) on.
  Tensors targets_of(const Values& boxes, const Values& labels, int side, MaskBitmap bitmap = kBitmap) const {
    const int count = static_cast<int>(labels.size());
    const auto words = std::bit_cast<std::array<int, kMaskBitmapWords>>(bitmap);
    const Tensors inputs{tensor_of(boxes, {1, count, 4}),
                         tensor_of(labels, {1, count}, at::kLong),
                         tensor_of(Values(count, 1.5), {1, count}),
                         tensor_of(Values(count, 0), {1, count}, at::kLong),
                         at::tensor(at::ArrayRef<int>(words)).view({1, 1, -1}),
                         tensor_of({9, 255, 255, 0, 0, 255, 51}, {1, 7}, at::kByte)};
    return run(inputs, [&](const Tensors& in) {
      const MaskTargets targets = mask_targets({in[0], in[1], {}, in[2], {}, in[3]}, count,
                                               {.mask_bitmaps = in[4], .mask_bytes = in[5]}, side);
      return Tensors{targets.masks, targets.weights};
    });
  }

  static constexpr MaskBitmap kBitmap{1, 2, 3, {1, 0, -10}, {0, 1, -20}};
};
FRCNN_ON_EVERY_BACKEND(Masks);

TEST_P(Masks, TargetsAreTheCoveredShareOfEachCell) {
  const Tensors got =
      targets_of({10, 20, 12, 22, 10, 20, 14, 24, 10.5, 20, 12.5, 22, 10, 20, 12, 22}, {1, 2, 1, 0}, 2);
  EXPECT_TRUE(near(got[0], {1, 0, 1, 1, 0.75, 0, 0.05, 0, 0.5, 0, 1, 0.5, 0, 0, 0, 0}, 1e-6));
  EXPECT_EQ(values_of(got[1]), (Values{1.5, 1.5, 1.5, 0}));
}

TEST_P(Masks, TargetsFollowAFlipAndAQuarterTurn) {
  EXPECT_TRUE(
      near(targets_of({10, 20, 12, 22}, {1}, 2, {1, 2, 3, {-1, 0, 12}, {0, 1, -20}})[0], {0, 1, 1, 1}, 1e-6));
  EXPECT_TRUE(
      near(targets_of({10, 20, 12, 22}, {1}, 2, {1, 2, 3, {0, 1, -20}, {1, 0, -10}})[0], {1, 1, 0, 1}, 1e-6));
}

TEST_P(Masks, AnObjectWithoutAMaskAndARoiThatHasDivergedGiveZeros) {
  const Tensors plain = targets_of({10, 20, 12, 22}, {1}, 2, {});
  EXPECT_EQ(values_of(plain[0]), Values(4, 0));
  EXPECT_EQ(values_of(plain[1]), Values{0});
  EXPECT_EQ(values_of(targets_of({NAN, 20, 12, 22, -1e30, -HUGE_VAL, 1e30, 1e9}, {1, 1}, 2)[0]),
            Values(8, 0));
}

// The reference moves the cells to their places first, and lets LibTorch do the rest.
TEST_P(Masks, OutputsAreThoseOfAPixelShuffleAndCrossEntropy) {
  for (const at::ScalarType type : floating_types()) {
    for (const auto& [rows, half, channels] : {std::array{3, 2, 8}, {2, 9, 72}, {1, 1, 264}}) {
      const at::ScalarType real = type == at::kDouble ? at::kDouble : at::kFloat;
      const Tensors inputs{noise({rows, 4 * channels, half, half}, type),
                           noise({rows, channels + 1}, real, 0.5), uniform({rows, 2 * half, 2 * half}, 0, 1),
                           uniform({rows}, 0, 2).to(real), tensor_of({64}, {}, at::kDouble)};
      const Tensors got = run(inputs, [](const Tensors& in) {
        const MaskFeatures features{in[0].detach().requires_grad_(), in[1]};
        const MaskLoss loss = mask_loss(features, in[2], in[3], in[4]);
        return Tensors{mask_probabilities(features), loss.term, loss.gradients.hidden,
                       loss.gradients.classifiers};
      });

      const at::Tensor hidden = inputs[0].to(at::kDouble).detach().requires_grad_();
      const at::Tensor classifiers = inputs[1].to(at::kDouble).detach().requires_grad_();
      const at::Tensor cells =
          at::pixel_shuffle(hidden.unflatten(1, {4, channels}).transpose(1, 2).flatten(1, 2), 2);
      const at::Tensor factors = classifiers.view({rows, -1, 1, 1});
      const at::Tensor logits =
          cells.mul(factors.narrow(1, 0, channels)).sum(1).add(factors.select(1, channels));
      const at::Tensor loss =
          at::binary_cross_entropy_with_logits(logits, inputs[2].to(at::kDouble), {}, {}, at::Reduction::None)
              .mean({1, 2})
              .mul(inputs[3])
              .sum();
      const Tensors gradients = torch::autograd::grad({loss.mul(64)}, {hidden, classifiers});
      EXPECT_TRUE(near(got[0], values_of(logits.detach().sigmoid()), 1e-5));
      EXPECT_TRUE(near(got[1], values_of(loss.detach()), 4 * tolerance_of(real)));
      EXPECT_TRUE(near(got[2], values_of(gradients[0]), 4 * tolerance_of(type)));
      EXPECT_TRUE(near(got[3], values_of(gradients[1]), 16 * tolerance_of(real)));
    }
  }
}

}  // namespace
}  // namespace frcnn
