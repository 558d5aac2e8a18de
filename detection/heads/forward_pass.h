#pragma once

#include <optional>

#include "common/trace.h"
#include "detection/heads/detector.h"
#include "detection/model/device_batch.h"
#include "detection/model/runner.h"
#include "ops/losses.h"
#include "ops/pool_pyramid.h"

namespace frcnn {

// One pass's share of the whole batch's losses.
struct Losses {
  Tensors parts;      // together one value of the master type for each of `loss_names`, in its order
  Tensors outputs;    // where the backward pass starts,
  Tensors gradients;  // and the loss's gradient by each
  std::vector<SampledRois> rois;  // of each box stage

  at::Tensor terms() const;
};

// The last box stage's results for each of its ROIs, from which the detections are chosen.
struct Candidates {
  Proposals rois;
  at::Tensor hidden;  // [N * K, C, 1, 1]: what its predictor reads
  HeadOutput head;
};

// What the stages of the detector hand to each other, in training and in inference.
struct ForwardPass {
  const NetworkRunner& runner;
  const Config& config;
  at::Tensor image_sizes;  // [N, 2] int32, within the canvas
  Pyramid pyramid;
  Proposals proposals;
  Candidates candidates;

  // In training:
  const DeviceBatch* batch = nullptr;
  LossRule loss_rule;
  Losses losses;
  at::Tensor
      rpn_patches;  // They are pooled with the first ROIs, so that each map's gradient is written once.
  PooledPyramid pooled;
  std::optional<Stage> stage;

  // In inference:
  at::Tensor chosen_classes;  // [1 + classes] bool, from test.classes; undefined if that is empty
  float shown_from = 0;       // The caller drops the lower scores, so those need no shapes.
  DetectionBatch detections;
  Tensors outputs;  // of the heads, each [N, D, any width] float32, with a row for each of `detections`

  bool is_training() const { return batch != nullptr; }
  void profile_as(const char* name);  // what follows, in a profile of training

  // [N * K, C, size, size] for [N, K] boxes; zero for padding.
  at::Tensor pool(const Proposals& rois, const RoiAlignOptions& options);

  // Losses that come with their gradient by `output`.
  void add_losses(const at::Tensor& output, const StageLosses& terms);
  void add_gradient(const at::Tensor& output,
                    const at::Tensor& gradient);  // of the losses, by another output
  // A scalar with autograd, in float32 or wider, already divided by its count in the whole batch.
  void add_loss(const at::Tensor& loss);
};

// The one forward pass. `canvases` is [N, 3, H, W], normalised.
void run_forward(ForwardPass& pass, const at::Tensor& canvases);

// For one of the equal parts of a batch of `config.train.batch_size` images. The gradients carry
// `loss_scale`, a float64 scalar on the device, if that is defined.
Losses compute_losses(const NetworkRunner& runner, const DeviceBatch& batch, const Config& config,
                      const at::Tensor& loss_scale = {});

}  // namespace frcnn
