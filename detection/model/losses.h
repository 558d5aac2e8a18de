#pragma once

#include "detection/model/dense.h"
#include "detection/model/device_batch.h"

namespace frcnn {

enum LossTerm { kRpnClassLoss, kRpnBoxLoss, kRoiClassLoss, kRoiBoxLoss, kLossTermCount };

struct Losses {
  at::Tensor terms;  // [kLossTermCount] master type: this pass's share of the whole batch's losses
  SampledRois rois;
};

// The forward pass of training, for one of the equal parts of a batch of `config.train.batch_size` images.
// Every tensor has a fixed shape and the host never waits, so it can be captured in a CUDA graph.
Losses compute_losses(const DenseLayers& layers, const DeviceBatch& batch, const Config& config,
                      const Placement& placement);

}  // namespace frcnn
