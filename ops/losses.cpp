#include "ops/losses.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

// `job` has its targets already. `samples` is their shape, [N, S].
StageLosses run_losses(OpCall& call, LossJob job, const HeadOutput& head, at::IntArrayRef samples,
                       const LossRule& rule) {
  const at::ScalarType type = head.values.scalar_type();
  job.type = call.element_type(type);
  job.rows = static_cast<int>(samples[0] * samples[1]);
  job.values = call.input("the head's values", head.values, type, {job.rows, kAnySize});
  job.width = int_size(head.values, 1);
  head.check();
  job.classes = head.classes;
  job.boxes = head.boxes;
  job.kind = rule.box;
  if (rule.scale.defined())
    job.loss_scale = call.input<double>("the loss scale", rule.scale, at::kDouble, {});

  StageLosses losses{.terms = call.output_for(job.terms, {2}, sum_type(type))};
  if (head.values.requires_grad())
    losses.gradient = call.output_for(job.gradients, head.values.sizes(), type);
  call.run(&Kernels::losses, job);
  return losses;
}

}  // namespace

StageLosses anchor_losses(const HeadOutput& head, const AnchorTargets& anchors, const LossRule& rule) {
  OpCall call("anchor_losses", head.values.device());
  LossJob job{.divisor = 1, .coder = kRpnCoder};
  job.weights = call.input<float>("weights", anchors.weights, at::kFloat, {kAnySize, kAnySize});
  const at::IntArrayRef samples = anchors.weights.sizes();
  job.is_object = call.input<float>("labels", anchors.labels, at::kFloat, samples);
  job.places = call.input<AnchorPlace>("places", anchors.places, at::kInt, {samples[0], samples[1], 4});
  job.targets = call.input<BoxDeltas>("deltas", anchors.deltas, at::kFloat, {samples[0], samples[1], 4});
  return run_losses(call, job, head, samples, rule);
}

StageLosses roi_losses(const HeadOutput& head, const SampledRois& rois, RoiDivisor divisor,
                       const LossRule& rule, const at::Tensor& known_classes) {
  OpCall call("roi_losses", head.values.device());
  LossJob job{
      .divisor = divisor.factor, .coder = head.coder, .quality = rule.quality, .box_weight = rule.box_weight};
  job.weights = call.input<float>("weights", rois.weights, at::kFloat, {kAnySize, kAnySize});
  const at::IntArrayRef samples = rois.weights.sizes();
  job.roi_labels = call.input<int64_t>("labels", rois.labels, at::kLong, samples);
  job.targets = call.input<BoxDeltas>("targets", rois.targets, at::kFloat, {samples[0], samples[1], 4});
  job.images = static_cast<int>(samples[0]);
  if (divisor.counts_rois) job.counts = call.input<int>("counts", rois.counts, at::kInt, {job.images});
  if (known_classes.defined())
    job.known = call.input<uint8_t>("known classes", known_classes, at::kByte, {job.images, head.classes});
  return run_losses(call, job, head, samples, rule);
}

}  // namespace frcnn
