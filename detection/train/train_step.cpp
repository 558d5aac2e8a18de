#include "detection/train/train_step.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "common/error.h"
#include "common/trace.h"
#include "detection/device/device.h"

namespace frcnn {
namespace {

// Left free for what grows later outside LibTorch: the graphs themselves, and the kernels of other shapes.
constexpr int64_t kSpareBytes = int64_t{256} << 20;

StepGraphs::Shape shape_of(const StepInput& input) {
  const BatchShape& shape = input.layout.shape;
  return {shape.images, shape.canvas.height, shape.canvas.width};
}

// On the calling thread, which alone then holds cuDNN's plans, cuBLAS's workspace and CUDA's last error.
// It takes the autograd graph out of `losses`.
std::vector<at::Tensor> gradients_of(Losses& losses, const std::vector<at::Tensor>& leaves) {
  c10::AutogradState& state = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit(
      [&state, before = state.get_multithreading_enabled()] { state.set_multithreading_enabled(before); });
  state.set_multithreading_enabled(false);
  try {
    return torch::autograd::grad(std::exchange(losses.outputs, {}), leaves, losses.gradients);
  } catch (...) {
    // The thread's queue keeps the unfinished tasks, and with them the pass's memory, until its next pass.
    const at::Tensor leaf = at::zeros({1}).requires_grad_();
    torch::autograd::grad({leaf.neg()}, {leaf});
    throw;
  }
}

}  // namespace

TrainStep::TrainStep(const Config& config, int class_count, const TensorMap& weights,
                     const PlanContext& plans, World* world)
    : config_(config),
      placement_(plans.placement),
      network_(describe_network(config.model, class_count)),
      rule_{.kind = config.train.optimizer,
            .momentum = config.train.momentum,
            .weight_decay = config.train.weight_decay,
            .clip_norm = config.train.clip_norm,
            .scale_loss = placement_.compute_type == at::kHalf},
      parameters_(network_, weights, config.train, placement_),
      runner_(network_, parameters_.layers(), plans),
      result_(at::zeros({kFirstLossTerm + std::ssize(loss_names(network_))},
                        placement_.master().dtype(at::kDouble))),
      world_(world != nullptr && world->size() > 1 ? world : nullptr),
      passes_(config.train.accumulate == kAuto ? 1 : config.train.accumulate),
      graphs_(config.train.cuda_graphs && placement_.device.is_cuda() && !Trace::is_on(), placement_.device,
              plans.failed, world_) {
  if (world_ != nullptr) prepare_reducer();
}

// A leaf's hook runs as soon as its gradient exists, while the backward pass goes on to the earlier
// layers.
void TrainStep::prepare_reducer() {
  std::vector<int64_t> starts;
  for (const at::Tensor& target : parameters_.gradients()) {
    const size_t index = starts.size();
    starts.push_back(target.storage_offset());
    parameters_.leaves()[index].register_hook([this, index, target](const at::Tensor& gradient) {
      if (hooks_ == Hooks::kOff) return;
      unstored_.gradients.push_back(gradient);
      unstored_.targets.push_back(target);
      if (reducer_->completes_bucket(index)) {
        store_gradients(unstored_.gradients, unstored_.targets, hooks_ == Hooks::kAdd);
        unstored_ = {};
      }
      reducer_->mark_ready(index);
    });
  }
  reducer_.emplace(*world_, parameters_.flat().gradients, starts, config_.dist);
}

// What they take on first use is taken now: not in a capture, and not from the middle of a step's memory.
void TrainStep::warm_up_libraries() {
  const at::Tensor matrix = at::zeros({8, 8}, placement_.compute());
  matrix.mm(matrix);
  if (world_ == nullptr) return;
  reducer_->finish();
  world_->sum(result_);
  if (parameters_.statistics().numel() > 0) world_->sum(parameters_.statistics().clone());
}

void TrainStep::fit(const std::vector<StepInput>& batches) {
  is_fitted_ = true;
  if (placement_.device.is_cpu()) return;
  warm_up_libraries();
  const BatchShape& shape = batches.front().layout.shape;
  const int64_t most_images = most_images_in_a_pass(network_, shape.canvas, config_.train.rois.samples);
  const int most_passes = config_.train.accumulate == kAuto ? shape.images : passes_;
  if (shape.images / most_passes > most_images) {
    throw InputError(
        "a pass takes at most {} images of {} x {} on a GPU, and this one has {}; set train.accumulate=auto, "
        "or lower input.short_side",
        most_images, shape.canvas.width, shape.canvas.height, shape.images / most_passes);
  }
  for (; passes_ <= most_passes; ++passes_) {
    if (shape.images % passes_ != 0 || shape.images / passes_ > most_images) continue;
    if (try_to_fit(batches, passes_ == most_passes)) return;
  }
  throw RunError(
      "out of memory on {} with {} images in a pass; {}", placement_.device.str(), shape.images / most_passes,
      most_passes < shape.images ? "set train.accumulate=auto, or lower train.batch_size or input.short_side"
                                 : "lower input.short_side, or take a smaller model");
}

bool TrainStep::try_to_fit(const std::vector<StepInput>& batches, bool is_last_resort) {
  const StepInput& largest = batches.front();
  const StepGraphs::Work work = work_on(largest);
  const c10::Device device = placement_.device;
  at::Tensor spare;
  const bool fits_eagerly = fits_on_all_ranks(world_, runner_.context().failed, [&] {
    free_cached_memory();
    if (!is_last_resort) spare = at::empty({kSpareBytes}, at::TensorOptions(device).dtype(at::kByte));
    // Autotuning takes memory that no step needs, and which the graphs' pool would never give back.
    if (at::globalContext().benchmarkCuDNN()) {
      for (const StepInput& batch : batches) work_on(batch).warm_up();
    }
    reset_memory_peaks(device);
    work.warm_up();
  });
  const MemoryUse use = memory_use(device);
  const bool fits =
      fits_eagerly && graphs_.begin(shape_of(largest), use.peak_in_tensors - use.in_tensors, work);
  spare.reset();
  free_cached_memory();
  if (fits || !fits_eagerly || !is_last_resort) return fits;
  runner_.context().failed.give_up(FastPath::kGraphs, "they do not fit the GPU's memory");
  return true;
}

const at::Tensor& TrainStep::operator()(const StepInput& input, const StepRates& rates, bool asks_to_stop) {
  if (!is_fitted_) fit({input});
  const at::Tensor& scalars = parameters_.flat().scalars;
  scalars[kLearningRate].fill_(rates.learning_rate);
  scalars[kAverageDecay].fill_(rates.average_decay);
  if (world_ != nullptr) result_[kRanksAskingToStop].fill_(asks_to_stop ? 1 : 0);
  graphs_.run(shape_of(input), work_on(input));
  return result_;
}

StepGraphs::Work TrainStep::work_on(const StepInput& input) {
  const auto warm_up = [this, &input] {
    parameters_.keeping_statistics([&] {
      differentiate(DeviceBatch(input.buffer, input.layout, 0, input.layout.shape.images / passes_), false);
    });
  };
  return {warm_up, [this, &input] { compute(input); }};
}

void TrainStep::compute(const StepInput& input) {
  const at::Tensor losses = result_.slice(0, kFirstLossTerm);
  const int images = input.layout.shape.images / passes_;
  for (int part = 0; part < passes_; ++part) {
    const DeviceBatch batch(input.buffer, input.layout, part * images, images);
    const bool sums = world_ != nullptr && part + 1 == passes_;
    const at::Tensor terms =
        (sums ? differentiate_and_sum(batch, part > 0) : differentiate(batch, part > 0)).terms();
    part > 0 ? losses.add_(terms) : losses.copy_(terms);
  }
  const Stage stage("update");
  if (world_ != nullptr) share_results();
  parameters_.update(rule_);
  result_.narrow(0, 0, kUpdateScalarCount).copy_(parameters_.flat().scalars);
}

Losses TrainStep::forward(const DeviceBatch& part) const {
  const at::Tensor loss_scale = rule_.scale_loss ? parameters_.flat().scalars[kLossScale] : at::Tensor();
  return compute_losses(runner_, part, config_, loss_scale);
}

Losses TrainStep::differentiate(const DeviceBatch& part, bool adds) {
  Losses losses = forward(part);
  const Stage stage("backward");
  store_gradients(gradients_of(losses, parameters_.leaves()), parameters_.gradients(), adds);
  return losses;
}

// The losses are already divided by the whole batch, so the ranks' gradients are summed, not averaged.
Losses TrainStep::differentiate_and_sum(const DeviceBatch& part, bool adds) {
  reducer_->reset();
  hooks_ = adds ? Hooks::kAdd : Hooks::kWrite;
  const auto turn_off = c10::make_scope_exit([&] {
    hooks_ = Hooks::kOff;
    unstored_ = {};
  });
  Losses losses = forward(part);
  const Stage stage("backward and sum");
  const Tensors held = gradients_of(losses, parameters_.leaves());  // The hooks store them.
  reducer_->finish();
  return losses;
}

void TrainStep::share_results() {
  world_->sum(result_);  // The update's scalars in it are written afresh afterwards.
  const at::Tensor& statistics = parameters_.statistics();
  if (statistics.numel() == 0) return;
  world_->sum(statistics);
  statistics.div_(world_->size());
}

PlanContext training_plans(const Config& config, const DeviceContext& context) {
  const c10::Device device = context.device();
  return plan_context(config, {device, compute_type(config.train.precision, device)}, context.failed());
}

}  // namespace frcnn
