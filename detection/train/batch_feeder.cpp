#include "detection/train/batch_feeder.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>

#include "common/trace.h"
#include "data/dataset/splits.h"
#include "data/loader/class_weights.h"
#include "detection/device/device.h"

namespace frcnn {
namespace {

std::shared_ptr<std::byte> allocate_pinned(size_t bytes) {
  const auto owner = std::make_shared<at::Tensor>(
      at::empty({static_cast<int64_t>(bytes)}, at::TensorOptions(at::kByte).pinned_memory(true)));
  return {owner, static_cast<std::byte*>(owner->data_ptr())};
}

// On the CPU the model needs the cores far more than the loader does.
int default_workers(c10::Device device, int cores) {
  return std::clamp(device.is_cpu() ? cores / 4 : cores - 1, 1, 12);
}

}  // namespace

LoaderOptions loader_options(const Config& config, const Dataset& dataset, c10::Device device,
                             const RankInfo& self) {
  return {
      .example = ExampleOptions{.input = config.input,
                                .augment = config.augment,
                                .anchors = config.model.anchors,
                                .levels = config.model.levels(),
                                .anchor_sampler = config.train.anchors,
                                .class_weights = class_weights(select_split(dataset, "train"),
                                                               dataset.classes, config.loss.class_weights),
                                .shapes = config.model.shapes()},
      .batch_size = config.train.batch_size,
      .rank = self.rank,
      .ranks = self.size,
      .seed = static_cast<uint64_t>(config.train.seed),
      .divide_by_sampled = config.loss.divisor == LossDivisor::kSampled,
      .workers = config.data.workers > 0 ? config.data.workers : default_workers(device, self.cores()),
      .prefetch = config.data.prefetch,
      .max_unreadable_share = config.data.max_unreadable_share};
}

BatchFeeder::BatchFeeder(const Split& split, LoaderOptions options, int first_step, c10::Device device)
    : device_(device),
      loader_(split, std::move(options), first_step, device.is_cpu() ? allocate_on_heap : allocate_pinned),
      copy_stream_(side_stream(device)),
      uploaded_(device.type()),
      consumed_(device.type()) {
  if (device.is_cpu()) return;
  input_ = at::empty({static_cast<int64_t>(loader_.layouts().front().bytes)},
                     at::TensorOptions(device).dtype(at::kByte));
  staged_ = input_.new_empty(input_.sizes());
  consumed_.record(current_stream(device));
}

std::vector<StepInput> BatchFeeder::blanks() {
  input_.zero_();
  std::vector<StepInput> batches;
  for (const BatchLayout& layout : loader_.layouts()) batches.push_back({layout, input_});
  return batches;
}

HostBatch BatchFeeder::load() {
  const Stage stage("wait for data");
  // This waits for a copy and never for the step that was queued last, so the GPU does not run dry.
  if (uploaded_.was_marked_for_recording()) uploaded_.synchronize();
  return loader_.next();
}

StepInput BatchFeeder::upload(const HostBatch& batch) {
  const auto bytes = static_cast<int64_t>(batch.layout.bytes);
  const at::Tensor host = at::from_blob(batch.buffer, {bytes}, at::kByte);
  if (device_.is_cpu()) return {batch.layout, host};

  const Stage stage("copy to device");
  const c10::Stream compute_stream = current_stream(device_);
  const at::Tensor staged = staged_.narrow(0, 0, bytes);
  {
    const c10::StreamGuard guard(copy_stream_);
    consumed_.block(copy_stream_);
    staged.copy_(host, /*non_blocking=*/true);
    uploaded_.record(copy_stream_);
  }
  uploaded_.block(compute_stream);
  const at::Tensor input = input_.narrow(0, 0, bytes).copy_(staged);
  consumed_.record(compute_stream);
  return {batch.layout, input};
}

}  // namespace frcnn
