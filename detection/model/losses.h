#pragma once

#include "detection/model/device_batch.h"
#include "detection/model/runner.h"
#include "ops/losses.h"

namespace frcnn {

// The terms of the loss, as the logs name them: STAGE_WHAT_loss.
std::vector<std::string> loss_names(const Network& network);

// One pass's share of the whole batch's losses.
struct Losses {
  Tensors parts;      // together one value of the master type for each of `loss_names`, in its order
  Tensors outputs;    // where the backward pass starts,
  Tensors gradients;  // and the loss's gradient by each
  std::vector<SampledRois> rois;  // of each box stage

  void add(const at::Tensor& output, const StageLosses& losses);
  at::Tensor terms() const;
};

// The forward pass of training, for one of the equal parts of a batch of `config.train.batch_size` images.
// Every tensor has a fixed shape and the host never waits, so it can be captured in a CUDA graph. The
// gradients carry `loss_scale`, a float64 scalar on the device, if that is defined.
Losses compute_losses(const NetworkRunner& runner, const DeviceBatch& batch, const Config& config,
                      const Placement& placement, const at::Tensor& loss_scale = {});

}  // namespace frcnn
