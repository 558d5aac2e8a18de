#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include "data/loader/loader.h"
#include "detection/config/config.h"
#include "detection/dist/rank_info.h"

namespace frcnn {

// A batch on the model's device.
struct StepInput {
  BatchLayout layout;
  at::Tensor buffer;  // uint8; on a GPU, at the same address in every step
};

LoaderOptions loader_options(const Config& config, const Dataset& dataset, c10::Device device,
                             const RankInfo& self = {});

// Runs a loader and takes its batches to the device. For a GPU they lie in pinned memory, and travel on a
// stream of their own while the step before is still computing.
class BatchFeeder {
 public:
  BatchFeeder(const Split& split, LoaderOptions options, int first_step, c10::Device device);

  // Valid, in the order of the current stream, until the following call.
  StepInput next() { return upload(load()); }
  HostBatch load();
  StepInput upload(const HostBatch& batch);

  // On a GPU, before the first batch: zeros in each layout that a batch can have, the largest first.
  std::vector<StepInput> blanks();

  double waited_seconds() const { return loader_.waited_seconds(); }

 private:
  c10::Device device_;
  Loader loader_;
  c10::Stream copy_stream_;
  at::Tensor staged_;
  at::Tensor input_;
  c10::Event uploaded_;  // `staged_` holds the newest batch, whose host buffer is free again.
  c10::Event consumed_;  // `staged_` has been copied to `input_`.
};

}  // namespace frcnn
