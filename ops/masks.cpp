#include "ops/masks.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

MaskJob job_for(OpCall& call, const MaskFeatures& features) {
  const auto& [hidden, classifiers] = features;
  const at::ScalarType type = hidden.scalar_type();
  MaskJob job{.type = call.element_type(type)};
  job.classifiers = call.input("the classifiers", classifiers, sum_type(type), {kAnySize, kAnySize});
  job.rows = int_size(classifiers, 0);
  job.channels = int_size(classifiers, 1) - 1;
  job.side = 2 * int_size(hidden, -1);
  call.check_range("a mask's side", job.side, 2, kMaxMaskSide);
  job.hidden = call.input("the hidden values", hidden, type,
                          {job.rows, 4 * job.channels, job.side / 2, job.side / 2}, kChannelsLast);
  return job;
}

}  // namespace

MaskTargets mask_targets(const SampledRois& rois, int rows, const GroundTruth& truth, int side) {
  OpCall call("mask_targets", rois.boxes.device());
  MaskTargetJob job{.rows = rows, .side = side};
  job.boxes = call.input<Box>("the ROIs", rois.boxes, at::kFloat, {kAnySize, kAnySize, 4});
  const int images = job.images = int_size(rois.boxes, 0);
  job.samples = int_size(rois.boxes, 1);
  call.check_range("the number of rows", rows, 1, job.samples);
  call.check_range("a mask's side", side, 2, kMaxMaskSide);
  job.labels = call.input<int64_t>("labels", rois.labels, at::kLong, {images, job.samples});
  job.matches = call.input<int64_t>("matches", rois.matches, at::kLong, {images, job.samples});
  job.roi_weights = call.input<float>("weights", rois.weights, at::kFloat, {images, job.samples});
  job.bitmaps = call.input<MaskBitmap>("the bitmaps", truth.mask_bitmaps, at::kInt,
                                       {images, kAnySize, kMaskBitmapWords});
  job.truth_rows = int_size(truth.mask_bitmaps, 1);
  job.bytes = call.input<uint8_t>("the bitmaps' bytes", truth.mask_bytes, at::kByte, {images, kAnySize});
  job.bytes_per_image = truth.mask_bytes.size(1);
  MaskTargets targets{call.output_for(job.targets, {images, rows, side, side}, at::kFloat),
                      call.output_for(job.weights, {images, rows}, at::kFloat)};
  call.run(&Kernels::mask_targets, job);
  return targets;
}

at::Tensor mask_probabilities(const MaskFeatures& features) {
  OpCall call("mask_probabilities", features.hidden.device());
  MaskJob job = job_for(call, features);
  at::Tensor probabilities = call.output_for(job.probabilities, {job.rows, job.side, job.side}, at::kFloat);
  call.run(&Kernels::mask_outputs, job);
  return probabilities;
}

MaskLoss mask_loss(const MaskFeatures& features, const at::Tensor& targets, const at::Tensor& weights,
                   const at::Tensor& loss_scale) {
  const auto& [hidden, classifiers] = features;
  OpCall call("mask_loss", hidden.device());
  MaskJob job = job_for(call, features);
  const at::ScalarType real = classifiers.scalar_type();
  job.targets = call.input<float>("the targets", targets, at::kFloat, {job.rows, job.side, job.side});
  job.weights = call.input("the weights", weights, real, {job.rows});
  if (loss_scale.defined())
    job.loss_scale = call.input<double>("the loss scale", loss_scale, at::kDouble, {});
  const at::Tensor losses = call.output_for(job.losses, {job.rows}, real);
  MaskLoss loss;
  if (hidden.requires_grad()) {
    loss.gradients.hidden =
        call.output_for(job.of_hidden, hidden.sizes(), hidden.scalar_type(), kChannelsLast);
    loss.gradients.classifiers = call.output_for(job.of_classifiers, classifiers.sizes(), real);
  }
  call.run(&Kernels::mask_outputs, job);
  loss.term = losses.sum(0, /*keepdim=*/true);
  return loss;
}

}  // namespace frcnn
