#include "detection/model/losses.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/stack.h>

#include "common/trace.h"
#include "data/geometry.h"
#include "detection/model/box_loss.h"
#include "ops/proposals.h"
#include "ops/sample_rois.h"

namespace frcnn {
namespace {

struct LossPair {
  at::Tensor of_class;
  at::Tensor of_box;
};

// Of each row's groups of four deltas, the one that `columns` ([rows, 1] int64) names.
at::Tensor pick_deltas(const at::Tensor& deltas, const at::Tensor& columns) {
  return deltas.unflatten(1, {-1, 4}).gather(1, columns.unsqueeze(2).expand({-1, 1, 4})).squeeze(1);
}

LossPair rpn_losses(const HeadOutput& head, const AnchorTargets& anchors, BoxLoss kind, at::ScalarType type) {
  const at::Tensor shapes = anchors.places.view({-1, 4}).narrow(1, 3, 1).to(at::kLong);
  const at::Tensor labels = anchors.labels.view({-1, 1}).to(type);
  const at::Tensor weights = anchors.weights.view({-1, 1}).to(type);
  const at::Tensor logits = head.logits.gather(1, shapes).to(type);
  return {at::binary_cross_entropy_with_logits(logits, labels, weights, {}, at::Reduction::Sum),
          box_loss(pick_deltas(head.deltas, shapes), anchors.deltas.view({-1, 4}), weights.mul(labels), kind,
                   kRpnCoder)};
}

LossPair roi_losses(const HeadOutput& head, const SampledRois& rois, const Config& config,
                    at::ScalarType type) {
  const at::Tensor labels = rois.labels.view({-1, 1});
  at::Tensor weights = rois.weights.view({-1, 1}).to(type);
  if (config.loss.divisor == LossDivisor::kSampled) {
    const int64_t parts = config.train.batch_size / rois.counts.size(0);
    weights = weights.div(rois.counts.sum().clamp_min(1).mul(parts));
  } else {
    weights = weights.div(config.train.rois.samples * config.train.batch_size);
  }
  return {head.logits.log_softmax(1, type).gather(1, labels).mul(weights).sum().neg(),
          box_loss(pick_deltas(head.deltas, labels), rois.targets.view({-1, 4}), weights.mul(labels.gt(0)),
                   config.loss.box, kRoiCoder)};
}

}  // namespace

Losses compute_losses(const DenseLayers& layers, const DeviceBatch& batch, const Config& config,
                      const Placement& placement) {
  Stage stage("backbone");
  const Pyramid pyramid = layers.pyramid(normalize_canvases(
      batch.pixels, batch.image_sizes, pixel_statistics(config.input), placement.compute_type));
  stage.next("rpn head");
  const std::vector<at::Tensor> heads = layers.rpn_everywhere(pyramid);
  stage.next("proposals");
  const Proposals proposals = propose(heads, make_anchor_grid(batch.canvas, config.model.anchors),
                                      batch.image_sizes, config.train.proposals);
  stage.next("sample rois");
  const SampledRois rois = sample_rois(proposals, batch.truth, batch.keys, config.train.rois);
  stage.next("pool");
  const PooledPyramid pooled = pool_rois_and_patches(pyramid, rois.boxes, rois.counts, config.model.pooling,
                                                     batch.anchors.places, layers.rpn_patch_size());

  stage.next("heads and losses");
  const at::ScalarType type = placement.master_type();
  const LossPair rpn = rpn_losses(layers.rpn_at_patches(pooled.patches, pyramid, batch.anchors.places),
                                  batch.anchors, config.loss.box, type);
  const LossPair roi = roi_losses(layers.box_head(pooled.rois, rois.counts), rois, config, type);
  return {at::stack({rpn.of_class, rpn.of_box, roi.of_class, roi.of_box}), rois};
}

}  // namespace frcnn
