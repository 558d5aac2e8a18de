#include "detection/train/train_step.h"

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

namespace frcnn {

TrainStep::TrainStep(const Config& config, int class_count, const TensorMap& weights,
                     const Placement& placement)
    : config_(config),
      placement_(placement),
      network_(describe_network(config.model, class_count)),
      rule_{.kind = config.train.optimizer,
            .momentum = config.train.momentum,
            .weight_decay = config.train.weight_decay,
            .clip_norm = config.train.clip_norm,
            .scale_loss = placement.compute_type == at::kHalf},
      parameters_(network_, weights, config.train, placement),
      result_(at::zeros({int{kLossTermCount} + kUpdateScalarCount}, placement.master().dtype(at::kDouble))),
      graphs_(config.train.cuda_graphs && placement.device.is_cuda()) {}

const at::Tensor& TrainStep::operator()(const StepInput& input, const StepRates& rates) {
  const at::Tensor& scalars = parameters_.flat().scalars;
  scalars[kLearningRate].fill_(rates.learning_rate);
  scalars[kAverageDecay].fill_(rates.average_decay);
  graphs_.run(input.layout.shape.canvas, [&] { compute(input); });
  return result_;
}

void TrainStep::compute(const StepInput& input) {
  const at::Tensor losses = result_.narrow(0, 0, kLossTermCount).zero_();
  const int images = input.layout.shape.images / config_.train.accumulate;
  for (int part = 0; part < config_.train.accumulate; ++part) {
    losses.add_(
        differentiate(DeviceBatch(input.buffer, input.layout, part * images, images), part > 0).terms);
  }
  parameters_.update(rule_);
  result_.narrow(0, kLossTermCount, kUpdateScalarCount).copy_(parameters_.flat().scalars);
}

Losses TrainStep::differentiate(const DeviceBatch& part, bool adds) {
  const Losses losses =
      compute_losses(DenseLayers(network_, parameters_.layers()), part, config_, placement_);
  at::Tensor total = losses.terms.sum();
  if (rule_.scale_loss) total = total.mul(parameters_.flat().scalars[kLossScale]);
  const std::vector<at::Tensor> gradients = torch::autograd::grad({total}, parameters_.leaves());
  if (adds) {
    at::_foreach_add_(parameters_.gradients(), gradients);
  } else {
    at::_foreach_copy_(parameters_.gradients(), gradients);
  }
  return {losses.terms.detach(), losses.rois};
}

}  // namespace frcnn
