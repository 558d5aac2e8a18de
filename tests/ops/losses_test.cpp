#include "ops/losses.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "tests/ops/op_test.h"
#include "tests/ops/slow_box_loss.h"

namespace frcnn {
namespace {

constexpr int kImages = 3;
constexpr int kSamples = 23;
constexpr int kRows = kImages * kSamples;
constexpr double kScale = 8;
constexpr std::array kKinds{BoxLoss::kL1, BoxLoss::kSmoothL1, BoxLoss::kGiou};

class Losses : public OpTest {};
FRCNN_ON_EVERY_BACKEND(Losses);

// Logits, deltas, targets, weights, each row's class, and the loss scale.
Tensors make_stage(int classes, int boxes, at::ScalarType type) {
  const at::Tensor weights = uniform({kImages, kSamples}, 0.5, 2);
  weights.narrow(1, 20, 3).zero_();
  return {noise({kRows, classes}, type, 3),
          noise({kRows, 4L * boxes}, type),
          noise({kImages, kSamples, 4}),
          weights,
          uniform({kImages, kSamples}, 0, classes).to(at::kLong),
          tensor_of({kScale}, {}, at::kDouble)};
}

HeadOutput head_of(const Tensors& in) {
  HeadOutput head = joined_head(in[0], in[1]);
  head.values.requires_grad_();
  return head;
}

at::Tensor own_deltas(const at::Tensor& deltas, const at::Tensor& classes) {
  if (deltas.size(1) == 4) return deltas;
  return deltas.unflatten(1, {-1, 4}).gather(1, classes.unsqueeze(2).expand({-1, 1, 4})).squeeze(1);
}

// `terms` gives the two losses from the logits and deltas in float64.
void expect_autograd(const Tensors& got, const Tensors& in, const Op& terms) {
  const Tensors leaves{in[0].to(at::kDouble).detach().requires_grad_(),
                       in[1].to(at::kDouble).detach().requires_grad_()};
  const Tensors wanted = terms(leaves);
  const Tensors gradients = torch::autograd::grad({wanted[0].add(wanted[1]).mul(kScale)}, leaves);
  const at::ScalarType type = in[0].scalar_type();
  EXPECT_TRUE(near(got[0], {wanted[0].item<double>(), wanted[1].item<double>()},
                   tolerance_of(type == at::kDouble ? type : at::kFloat)));
  EXPECT_TRUE(near(got[1],
                   values_of(at::cat({gradients[0], gradients[1], gradients[0].new_zeros({kRows, 3})}, 1)),
                   tolerance_of(type)));
}

TEST_P(Losses, OfAnchorsAreThoseOfThePlainOps) {
  for (const at::ScalarType type : floating_types()) {
    for (const BoxLoss kind : kKinds) {
      Tensors inputs = make_stage(3, 3, type);
      inputs.push_back(uniform({kImages, kSamples}, 0, 2).floor());
      const Tensors got = run(inputs, [&](const Tensors& in) {
        const at::Tensor places = in[4].to(at::kInt).unsqueeze(2).expand({-1, -1, 4});
        const StageLosses losses = anchor_losses(head_of(in), {places, in[6], in[2], in[3]}, {kind, in[5]});
        return Tensors{losses.terms, losses.gradient};
      });
      const at::Tensor shapes = inputs[4].view({-1, 1});
      const at::Tensor labels = inputs[6].view({-1, 1}).to(at::kDouble);
      const at::Tensor weights = inputs[3].view({-1, 1}).to(at::kDouble);
      expect_autograd(got, inputs, [&](const Tensors& head) {
        return Tensors{at::binary_cross_entropy_with_logits(head[0].gather(1, shapes), labels, weights, {},
                                                            at::Reduction::Sum),
                       slow::box_loss(own_deltas(head[1], shapes), inputs[2].view({-1, 4}),
                                      weights.mul(labels), kind, kRpnCoder)};
      });
    }
  }
}

TEST_P(Losses, OfRoisAreThoseOfThePlainOps) {
  for (const at::ScalarType type : floating_types()) {
    for (const BoxLoss kind : kKinds) {
      for (const auto& [classes, boxes] : {std::pair{2, 2}, {41, 41}, {5, 1}}) {
        Tensors inputs = make_stage(classes, boxes, type);
        inputs[1].narrow(0, 0, 4).add_(25);  // beyond the cap on a box's growth
        inputs.push_back(ints({20, 0, 5}));
        const bool counts_rois = boxes > 2;
        const Tensors got = run(inputs, [&](const Tensors& in) {
          const StageLosses losses =
              roi_losses(head_of(in), {{}, in[4], in[2], in[3], in[6]}, {2, counts_rois},
                         {.box = kind, .scale = in[5], .box_weight = 1.5F});
          return Tensors{losses.terms, losses.gradient};
        });
        const at::Tensor labels = inputs[4].view({-1, 1});
        const at::Tensor weights = inputs[3].view({-1, 1}).to(at::kDouble).div(counts_rois ? 50 : 2);
        expect_autograd(got, inputs, [&](const Tensors& head) {
          return Tensors{head[0].log_softmax(1).gather(1, labels).mul(weights).sum().neg(),
                         slow::box_loss(own_deltas(head[1], labels), inputs[2].view({-1, 4}),
                                        weights.mul(labels.gt(0)).mul(1.5), kind, kRoiCoder)};
        });
      }
    }
  }
}

TEST_P(Losses, TheBackgroundSaysNothingOfAnUnknownClass) {
  constexpr int kColumns = 41;
  for (const at::ScalarType type : floating_types()) {
    Tensors inputs = make_stage(kColumns, 1, type);
    inputs[4].narrow(1, 8, 15).zero_();
    inputs[0].view({kImages, kSamples, -1}).narrow(1, 8, 15).select(2, 35).add_(100);  // which would overflow
                                                                                       // if it took part
    const at::Tensor known = uniform({kImages, kColumns}, 0, 2).to(at::kByte);
    known.select(1, 0).fill_(1);
    known.select(1, 35).zero_();
    inputs.push_back(known);
    const Tensors got = run(inputs, [&](const Tensors& in) {
      const StageLosses losses =
          roi_losses(head_of(in), {{}, in[4], in[2], in[3]}, {}, {BoxLoss::kL1, in[5]}, in[6]);
      return Tensors{losses.terms, losses.gradient};
    });
    const at::Tensor labels = inputs[4].view({-1, 1});
    const at::Tensor weights = inputs[3].view({-1, 1}).to(at::kDouble);
    const at::Tensor left_out = known.repeat_interleave(kSamples, 0).eq(0).logical_and(labels.eq(0));
    expect_autograd(got, inputs, [&](const Tensors& head) {
      const at::Tensor logs = head[0].masked_fill(left_out, -HUGE_VAL).log_softmax(1);
      return Tensors{logs.gather(1, labels).mul(weights).sum().neg(),
                     slow::box_loss(head[1], inputs[2].view({-1, 4}), weights.mul(labels.gt(0)), BoxLoss::kL1,
                                    kRoiCoder)};
    });
  }
}

TEST_P(Losses, QualityGivesTheBackgroundWhatABoxLacks) {
  for (const at::ScalarType type : floating_types()) {
    const Tensors inputs = make_stage(5, 5, type);
    const Tensors got = run(inputs, [&](const Tensors& in) {
      const StageLosses losses =
          roi_losses(head_of(in), {{}, in[4], in[2], in[3]}, {}, {BoxLoss::kL1, in[5], 2});
      return Tensors{losses.terms, losses.gradient};
    });
    const at::Tensor labels = inputs[4].view({-1, 1}), targets = inputs[2].view({-1, 4});
    const at::Tensor weights = inputs[3].view({-1, 1}).to(at::kDouble);
    expect_autograd(got, inputs, [&](const Tensors& head) {
      const at::Tensor deltas = own_deltas(head[1], labels), logs = head[0].log_softmax(1);
      const at::Tensor wanted = slow::box_iou(deltas.detach(), targets, kRoiCoder).mul(2).sub(1).clamp_min(0);
      return Tensors{logs.narrow(1, 0, 1).lerp(logs.gather(1, labels), wanted).mul(weights).sum().neg(),
                     slow::box_loss(deltas, targets, weights.mul(labels.gt(0)), BoxLoss::kL1, kRoiCoder)};
    });
  }
}

TEST_P(Losses, GiouIsThatOfTheBoxesWhateverTheReference) {
  const auto loss = [&](const Box& predicted, const Box& reference) {
    const auto row = [&](const Box& box) {
      const BoxDeltas deltas = encode(box, reference, kRoiCoder);
      return tensor_of({deltas.dx, deltas.dy, deltas.dw, deltas.dh}, {1, 4});
    };
    const Tensors got = run({noise({1, 2}), row(predicted), row({0, 0, 4, 2})}, [](const Tensors& in) {
      const at::Tensor one = in[0].new_ones({1, 1});
      return Tensors{roi_losses(joined_head(in[0], in[1]), {{}, one.to(at::kLong), in[2].unsqueeze(0), one},
                                {}, {BoxLoss::kGiou})
                         .terms};
    });
    return got[0][1].item<double>() / kRoiCoder.centre;
  };
  for (const Box& reference : {Box{0, 0, 4, 2}, Box{-3, 1, 2, 9}}) {
    EXPECT_NEAR(loss({0, 0, 4, 2}, reference), 0, 1e-6);
    EXPECT_NEAR(loss({2, 1, 6, 3}, reference), 1 - 2.0 / 14 + 4.0 / 18, 1e-6);
    EXPECT_NEAR(loss({8, 0, 10, 2}, reference), 1 + 8.0 / 20, 1e-6);
  }
}

TEST_P(Losses, ADivergedBoxReachesTheGradient) {
  for (const BoxLoss kind : kKinds) {
    Tensors inputs = make_stage(2, 2, at::kFloat);
    inputs[1].fill_(NAN);
    const Tensors got = run(inputs, [&](const Tensors& in) {
      const StageLosses losses = roi_losses(head_of(in), {{}, in[4], in[2], in[3]}, {}, {kind});
      return Tensors{losses.terms.isnan().to(at::kFloat), losses.gradient.sum().isnan().to(at::kFloat)};
    });
    EXPECT_TRUE(near(got[0], {0, 1}, 0));
    EXPECT_TRUE(near(got[1], {1}, 0));
  }
}

TEST(Loss, RefusesAHeadThatIsTooNarrow) {
  const Tensors in = make_stage(3, 3, at::kFloat);
  EXPECT_TRUE(
      throws([&] { roi_losses({in[1], 3, 3}, {{}, in[4], in[2], in[3]}, {}, {}); }, "cannot hold 3 logits"));
}

}  // namespace
}  // namespace frcnn
