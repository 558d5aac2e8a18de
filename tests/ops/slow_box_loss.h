#pragma once

#include <ATen/core/Tensor.h>

#include "ops/box.h"
#include "ops/options.h"

namespace frcnn::slow {

// The weighted sum of the rows' losses, by LibTorch's ops and with their autograd. `deltas` and `targets` are
// [rows, 4], encoded with `coder`; `weights` is [rows, 1], and gives the type of the arithmetic.
at::Tensor box_loss(const at::Tensor& deltas, const at::Tensor& targets, const at::Tensor& weights,
                    BoxLoss kind, CoderWeights coder);

// [rows, 1] float64: the IoU of the boxes that `deltas` and `targets` stand for.
at::Tensor box_iou(const at::Tensor& deltas, const at::Tensor& targets, CoderWeights coder);

}  // namespace frcnn::slow
