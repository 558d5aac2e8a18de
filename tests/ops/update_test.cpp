#include "ops/update.h"

#include <ATen/ops/cat.h>

#include <cmath>

#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

enum Buffer {
  kWeights,
  kCompute,
  kGradients,
  kFirst,
  kSecond,
  kAverage,
  kScales,
  kSegments,
  kBlocks,
  kScalars
};

// The buffers of FlatParameters, and for the reference each element's scale, whether it decays, and the
// factor on its rate.
struct Model {
  Tensors buffers;
  at::Tensor scale;
  at::Tensor decays;
  at::Tensor rate;
};

Model make_model(at::ScalarType compute_type, double loss_scale) {
  const at::ScalarType master = compute_type == at::kDouble ? at::kDouble : at::kFloat;
  const at::Tensor scales = uniform({400}, 0.5, 2).to(master);
  const Values factors = values_of(scales);
  Values segments, blocks, scale, decays, rates;
  const Values rate_factors{1, 0.5, 0.25, 0, 2};
  for (const auto& [size, row_size, first_scale, decay] :
       {std::array{35, 7, 0, 1}, {3, 3, -1, 0}, {17010, 567, 5, 1}, {512, 128, -1, 1}, {301, 1, 35, 0}}) {
    const double index = static_cast<double>(segments.size()) / 5;
    segments.insert(segments.end(), {static_cast<double>(scale.size()), 1.0 * size, 1.0 * row_size,
                                     1.0 * first_scale, 1.0 * decay});
    for (int i = 0; i < size; ++i) scale.push_back(first_scale < 0 ? 1 : factors[first_scale + i / row_size]);
    blocks.resize((scale.size() + kParameterBlock - 1) / kParameterBlock, index);
    scale.resize(blocks.size() * kParameterBlock);
    decays.resize(scale.size(), decay);
    rates.resize(scale.size(), rate_factors[static_cast<size_t>(index)]);
  }
  Model model{{},
              tensor_of(scale, {-1}, at::kDouble),
              tensor_of(decays, {-1}, at::kDouble),
              tensor_of(rates, {-1}, at::kDouble)};
  const auto filled = [&](double spread) {
    return noise(model.scale.sizes(), master).mul(model.scale.ne(0)).mul(spread);
  };
  model.buffers = {filled(1),
                   filled(0).to(compute_type),
                   filled(loss_scale),
                   filled(0),
                   filled(0).abs(),
                   filled(1),
                   scales,
                   at::cat({tensor_of(segments, {-1, 5}, at::kLong),
                            tensor_of(rate_factors, {-1, 1}, at::kDouble).view(at::kLong)},
                           1),
                   ints(blocks),
                   tensor_of({0.1, 0.9, loss_scale, 0, 0, 0, 0, 0}, {-1}, at::kDouble)};
  return model;
}

FlatParameters flat(const Tensors& in) {
  return {in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8], in[9]};
}

Op step_by(const UpdateRule& rule) {
  return [=](const Tensors& in) {
    update_parameters(flat(in), rule);
    return in;
  };
}

// Step number `step` as torch.optim's documentation gives it, on buffers in double.
void slow_step(const Model& model, const UpdateRule& rule, int step, Tensors& state) {
  const Values scalars = values_of(state[kScalars]);
  const double rate = scalars[kLearningRate];
  at::Tensor gradient = state[kGradients].mul(model.scale).div(scalars[kLossScale]);
  const auto norm = gradient.norm().item<double>();
  if (rule.clip_norm > 0 && norm > rule.clip_norm) gradient = gradient.mul(rule.clip_norm / (norm + 1e-6));
  const at::Tensor decay = state[kWeights].mul(model.decays).mul(rule.weight_decay);
  if (rule.kind == OptimizerKind::kSgd) {
    state[kFirst].mul_(rule.momentum).add_(gradient).add_(decay);
    state[kWeights].sub_(state[kFirst].mul(model.rate), rate);
  } else {
    state[kFirst].lerp_(gradient, 1 - rule.momentum);
    state[kSecond].lerp_(gradient.square(), 1 - rule.beta2);
    at::Tensor mean = state[kFirst].div(1 - std::pow(rule.momentum, step));
    if (rule.kind == OptimizerKind::kCautiousAdamW) mean = mean.mul(mean.sign().eq(gradient.sign())).mul(1.5);
    const at::Tensor root = state[kSecond].div(1 - std::pow(rule.beta2, step)).sqrt();
    state[kWeights].sub_(decay.add(mean.div(root.add(rule.epsilon))).mul(model.rate), rate);
  }
  state[kAverage].lerp_(state[kWeights], 1 - scalars[kAverageDecay]);
  state[kCompute] = state[kWeights].mul(model.scale);
  state[kScalars][kGradientNorm].fill_(norm);
  for (const int counter : {kAppliedSteps, kAppliedInARow}) state[kScalars][counter].fill_(step);
}

using Update = OpTest;
FRCNN_ON_EVERY_BACKEND(Update);

TEST_P(Update, FoldingScalesEachChannel) {
  for (const at::ScalarType type : floating_types()) {
    const Model model = make_model(type, 1);
    const Tensors got = run(model.buffers, [](const Tensors& in) {
      fold_parameters(flat(in));
      return Tensors{in[kCompute]};
    });
    const at::Tensor& weights = model.buffers[kWeights];
    EXPECT_TRUE(near(got[0], values_of(weights.mul(model.scale.to(weights.dtype())).to(type)), 0));
  }
}

TEST_P(Update, StepsMatchTheReference) {
  for (const at::ScalarType type : floating_types()) {
    for (const UpdateRule& rule : {UpdateRule{.weight_decay = 0.05},
                                   {.momentum = 0, .clip_norm = 1e6},
                                   {.kind = OptimizerKind::kAdamW, .weight_decay = 0.05, .clip_norm = 30},
                                   {.kind = OptimizerKind::kCautiousAdamW, .weight_decay = 0.05}}) {
      const Model model = make_model(type, 128);
      Tensors got = model.buffers;
      Tensors wanted;
      for (const at::Tensor& buffer : got) wanted.push_back(buffer.to(at::kDouble, false, true));
      for (int step = 1; step <= 3; ++step) {
        got = run(got, step_by(rule));
        slow_step(model, rule, step, wanted);
      }
      for (size_t i = 0; i < got.size(); ++i) {
        const double tolerance =
            tolerance_of(i == kScalars ? got[kWeights].scalar_type() : got[i].scalar_type());
        EXPECT_TRUE(near(got[i], values_of(wanted[i]), tolerance)) << "buffer " << i;
      }
    }
  }
}

TEST_P(Update, SgdNeedsNoSecondMomentOrAverage) {
  const Model model = make_model(at::kFloat, 1);
  const Tensors got = run(model.buffers, [](const Tensors& in) {
    FlatParameters parameters = flat(in);
    parameters.second_moment = parameters.average = at::Tensor();
    update_parameters(parameters, {});
    return in;
  });
  const at::Tensor wanted =
      model.buffers[kWeights].sub(model.buffers[kGradients].mul(model.scale).mul(model.rate), 0.1);
  EXPECT_TRUE(near(got[kWeights], values_of(wanted), 1e-6));
}

TEST_P(Update, TheWeightsCanBeTheirOwnComputeCopy) {
  Model model = make_model(at::kFloat, 1);
  model.buffers[kScales].fill_(1);
  const Tensors apart = run(model.buffers, step_by({}));
  const Tensors shared = run(model.buffers, [](const Tensors& in) {
    FlatParameters parameters = flat(in);
    parameters.compute = parameters.weights;
    fold_parameters(parameters);
    update_parameters(parameters, {});
    return in;
  });
  EXPECT_FALSE(shared[kWeights].equal(model.buffers[kWeights]));
  EXPECT_TRUE(shared[kWeights].equal(apart[kCompute]));
}

TEST_P(Update, ANonFiniteStepChangesOnlyTheScalars) {
  for (const float poison : {NAN, HUGE_VALF}) {
    const Model model = make_model(at::kHalf, 1024);
    model.buffers[kGradients][9000].fill_(poison);
    model.buffers[kScalars].narrow(0, kAppliedSteps, 4).copy_(ints({9, 2, 0, 5}));
    const Tensors got = run(model.buffers, step_by({.kind = OptimizerKind::kAdamW, .scale_loss = true}));
    for (const Buffer i : {kWeights, kCompute, kFirst, kSecond, kAverage})
      EXPECT_TRUE(got[i].equal(model.buffers[i]));
    EXPECT_EQ(got[kScalars][kLossScale].item<double>(), 512);
    EXPECT_FALSE(std::isfinite(got[kScalars][kGradientNorm].item<double>()));
    EXPECT_TRUE(near(got[kScalars].narrow(0, kAppliedSteps, 4), {9, 3, 1, 0}, 0));
  }
}

TEST_P(Update, TheLossScaleDoublesAfterAStreak) {
  Tensors state = make_model(at::kHalf, 8).buffers;
  state[kScalars][kAppliedInARow].fill_(kLossScaleGrowthSteps - 2);
  for (const double wanted : {8, 16, 16}) {
    state = run(state, step_by({.scale_loss = true}));
    EXPECT_EQ(state[kScalars][kLossScale].item<double>(), wanted);
  }
}

TEST_P(Update, StoresGradientsOfAnyTypeSizeAndLayout) {
  Tensors gradients{noise({4, 6, 3, 3}, at::kBFloat16), noise({20000}, at::kHalf), noise({8195})};
  while (gradients.size() < 120) gradients.push_back(noise({std::ssize(gradients)}, at::kBFloat16));
  const Tensors got = run(gradients, [](const Tensors& in) {
    Tensors targets;
    for (const at::Tensor& gradient : in) targets.push_back(gradient.new_empty(gradient.sizes(), at::kFloat));
    targets[0] = targets[0].contiguous(at::MemoryFormat::ChannelsLast);
    for (const bool adds : {false, true}) store_gradients(in, targets, adds);
    return targets;
  });
  for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(near(got[i], values_of(gradients[i].mul(2)), 0)) << i;
}

}  // namespace
}  // namespace frcnn
