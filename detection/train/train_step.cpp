#include "detection/train/train_step.h"

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "common/trace.h"

namespace frcnn {

TrainStep::TrainStep(const Config& config, int class_count, const TensorMap& weights,
                     const Placement& placement, World* world)
    : config_(config),
      placement_(placement),
      network_(describe_network(config.model, class_count)),
      rule_{.kind = config.train.optimizer,
            .momentum = config.train.momentum,
            .weight_decay = config.train.weight_decay,
            .clip_norm = config.train.clip_norm,
            .scale_loss = placement.compute_type == at::kHalf},
      parameters_(network_, weights, config.train, placement),
      result_(
          at::zeros({int{kLossTermCount} + kUpdateScalarCount + 1}, placement.master().dtype(at::kDouble))),
      world_(world != nullptr && world->size() > 1 ? world : nullptr),
      graphs_(
          {.enabled = config.train.cuda_graphs && placement.device.is_cuda() && !Trace::is_on(),
           .work = GraphWork::kTraining,
           .any_failed = [this](bool failed) { return world_ != nullptr ? world_->any(failed) : failed; }}) {
  if (world_ != nullptr) prepare_reducer();
}

// A leaf's hook runs as soon as its gradient exists, while the backward pass goes on to the earlier layers.
void TrainStep::prepare_reducer() {
  std::vector<int64_t> starts;
  for (const at::Tensor& target : parameters_.gradients()) {
    const size_t index = starts.size();
    starts.push_back(target.storage_offset());
    parameters_.leaves()[index].register_hook([this, index, target](const at::Tensor& gradient) {
      if (overlap_ == Overlap::kOff) return;
      overlap_ == Overlap::kAdd ? target.add_(gradient) : target.copy_(gradient);
      reducer_->mark_ready(index);
    });
  }
  reducer_.emplace(*world_, parameters_.flat().gradients, starts, config_.dist);
}

const at::Tensor& TrainStep::operator()(const StepInput& input, const StepRates& rates, bool asks_to_stop) {
  const at::Tensor& scalars = parameters_.flat().scalars;
  scalars[kLearningRate].fill_(rates.learning_rate);
  scalars[kAverageDecay].fill_(rates.average_decay);
  if (world_ != nullptr) result_[-1].fill_(asks_to_stop ? 1 : 0);
  graphs_.run(input.layout.shape.images, input.layout.shape.canvas, [&] { compute(input); });
  return result_;
}

void TrainStep::compute(const StepInput& input) {
  const at::Tensor losses = result_.narrow(0, 0, kLossTermCount).zero_();
  const int images = input.layout.shape.images / config_.train.accumulate;
  overlap_ = Overlap::kOff;
  for (int part = 0; part < config_.train.accumulate; ++part) {
    const DeviceBatch batch(input.buffer, input.layout, part * images, images);
    const bool sums = world_ != nullptr && part + 1 == config_.train.accumulate;
    losses.add_((sums ? differentiate_and_sum(batch, part > 0) : differentiate(batch, part > 0)).terms);
  }
  const Stage stage("update");
  if (world_ != nullptr) share_results();
  parameters_.update(rule_);
  result_.narrow(0, kLossTermCount, kUpdateScalarCount).copy_(parameters_.flat().scalars);
}

at::Tensor TrainStep::scaled_total(const Losses& losses) const {
  const at::Tensor total = losses.terms.sum();
  return rule_.scale_loss ? total.mul(parameters_.flat().scalars[kLossScale]) : total;
}

Losses TrainStep::differentiate(const DeviceBatch& part, bool adds) {
  const Losses losses =
      compute_losses(DenseLayers(network_, parameters_.layers()), part, config_, placement_);
  const Stage stage("backward");
  const std::vector<at::Tensor> gradients =
      torch::autograd::grad({scaled_total(losses)}, parameters_.leaves());
  if (adds) {
    at::_foreach_add_(parameters_.gradients(), gradients);
  } else {
    at::_foreach_copy_(parameters_.gradients(), gradients);
  }
  return {losses.terms.detach(), losses.rois};
}

// The losses are already divided by the whole batch, so the ranks' gradients are summed, not averaged.
Losses TrainStep::differentiate_and_sum(const DeviceBatch& part, bool adds) {
  const Losses losses =
      compute_losses(DenseLayers(network_, parameters_.layers()), part, config_, placement_);
  const Stage stage("backward and sum");
  reducer_->reset();
  overlap_ = adds ? Overlap::kAdd : Overlap::kWrite;
  torch::autograd::grad({scaled_total(losses)}, parameters_.leaves());
  overlap_ = Overlap::kOff;
  reducer_->finish();
  return {losses.terms.detach(), losses.rois};
}

void TrainStep::share_results() {
  world_->sum(result_);  // The update's scalars in it are written afresh afterwards.
  const at::Tensor& statistics = parameters_.statistics();
  if (statistics.numel() == 0) return;
  world_->sum(statistics);
  statistics.div_(world_->size());
}

}  // namespace frcnn
