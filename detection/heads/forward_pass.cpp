#include "detection/heads/forward_pass.h"

#include <ATen/ops/cat.h>

#include "detection/heads/rpn.h"

namespace frcnn {

at::Tensor Losses::terms() const { return at::cat(parts); }

void ForwardPass::profile_as(const char* name) {
  if (is_training()) stage.emplace(name);
}

at::Tensor ForwardPass::pool(const Proposals& rois, const RoiAlignOptions& options) {
  if (!is_training()) return pool_rois(pyramid, rois.boxes, rois.counts, options);
  profile_as("pool");
  if (rpn_patches.defined()) {
    pooled = pool_rois_again(pooled, rois.boxes, rois.counts, options);
  } else {
    pooled = pool_rois_and_patches(pyramid, rois.boxes, rois.counts, options, batch->anchors.places,
                                   rpn_patch_size(runner.network()));
    rpn_patches = pooled.patches;
  }
  profile_as("heads and losses");
  return pooled.rois;
}

void ForwardPass::add_losses(const at::Tensor& output, const StageLosses& terms) {
  losses.parts.push_back(terms.terms);
  add_gradient(output, terms.gradient);
}

void ForwardPass::add_gradient(const at::Tensor& output, const at::Tensor& gradient) {
  losses.outputs.push_back(output);
  losses.gradients.push_back(gradient);
}

void ForwardPass::add_loss(const at::Tensor& loss) {
  const at::Tensor& scale = loss_rule.scale;
  add_losses(loss,
             {loss.detach().view({1}), scale.defined() ? scale.to(loss.scalar_type()) : loss.new_ones({})});
}

Losses compute_losses(const NetworkRunner& runner, const DeviceBatch& batch, const Config& config,
                      const at::Tensor& loss_scale) {
  ForwardPass pass{.runner = runner,
                   .config = config,
                   .image_sizes = batch.image_sizes,
                   .batch = &batch,
                   .loss_rule = {config.loss.box, loss_scale, config.loss.quality, config.loss.box_weight}};
  pass.profile_as("backbone");
  run_forward(pass, normalize_canvases(batch.pixels, batch.image_sizes, pixel_statistics(config.input),
                                       runner.context().placement.compute_type));
  return std::move(pass.losses);
}

}  // namespace frcnn
