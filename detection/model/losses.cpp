#include "detection/model/losses.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "common/trace.h"
#include "data/images/geometry.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

RoiDivisor roi_divisor(const Config& config, int64_t images_in_pass) {
  const double images = config.train.batch_size;
  if (config.loss.divisor == LossDivisor::kSampled)
    return {images / static_cast<double>(images_in_pass), true};
  return {images * config.train.rois.samples, false};
}

}  // namespace

std::vector<std::string> loss_names(const Network& network) {
  std::vector<std::string> names{"rpn_class_loss", "rpn_box_loss"};
  for (const BoxStage& stage : network.box_stages)
    names.insert(names.end(), {stage.name + "_class_loss", stage.name + "_box_loss"});
  return names;
}

void Losses::add(const at::Tensor& output, const StageLosses& losses) {
  parts.push_back(losses.terms);
  outputs.push_back(output);
  gradients.push_back(losses.gradient);
}

at::Tensor Losses::terms() const { return at::cat(parts); }

Losses compute_losses(const NetworkRunner& runner, const DeviceBatch& batch, const Config& config,
                      const Placement& placement, const at::Tensor& loss_scale) {
  const Network& network = runner.network();
  const auto sample = [&](const Proposals& boxes, const BoxStage& box_stage) {
    RoiSamplerOptions options = config.train.rois;
    options.foreground_from = std::min(1.0F, options.foreground_from + box_stage.extra_iou);
    if (&box_stage != &network.box_stages.front())
      options.positive_share = 1;  // They were drawn once already.
    return sample_rois(boxes, batch.truth, batch.keys, options, box_stage.coder);
  };
  Stage stage("backbone");
  const Pyramid pyramid =
      runner.pyramid(normalize_canvases(batch.pixels, batch.image_sizes, pixel_statistics(config.input),
                                        placement.compute_type),
                     at::GradMode::is_enabled() ? batch.keys : at::Tensor());
  stage.next("rpn head");
  const LayerWeights rpn_output = runner.output_layer(network.rpn);
  Tensors heads = runner.rpn_everywhere(pyramid, rpn_output);
  stage.next("proposals");
  const Proposals proposals =
      propose(heads, make_anchor_grid(batch.canvas, config.model.anchors, network.levels), batch.image_sizes,
              config.train.proposals);
  heads.clear();
  stage.next("sample rois");
  Losses losses;
  SampledRois rois = sample(proposals, network.box_stages.front());
  stage.next("pool");
  PooledPyramid pooled = pool_rois_and_patches(pyramid, rois.boxes, rois.counts, config.model.pooling,
                                               batch.anchors.places, runner.rpn_patch_size());

  stage.next("heads and losses");
  const LossRule rule{config.loss.box, loss_scale, config.loss.quality};
  HeadOutput head = runner.rpn_at_patches(pooled.patches, pyramid, batch.anchors.places, rpn_output);
  losses.add(head.values, anchor_losses(head, batch.anchors, rule));
  for (const BoxStage& box_stage : network.box_stages) {
    if (&box_stage != &network.box_stages.front()) {
      rois = sample(apply_deltas(head, {rois.boxes, rois.counts}, batch.image_sizes), box_stage);
      pooled = pool_rois_again(pooled, rois.boxes, rois.counts, config.model.pooling);
    }
    losses.rois.push_back(rois);
    head = runner.box_head(box_stage, pooled.rois, rois.counts);
    losses.add(head.values, roi_losses(head, rois, roi_divisor(config, rois.counts.size(0)), rule,
                                       batch.truth.known_classes));
  }
  return losses;
}

}  // namespace frcnn
