#include "detection/heads/rotated_head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>

#include "data/dataset/corners.h"
#include "detection/heads/box_head.h"
#include "detection/heads/object_rows.h"
#include "detection/network/builder.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

constexpr int kOutputs = kMomentCount + 1;  // the deltas, and the logit of the IoU that their box will have

// Larger weights help on generated rows of bars, and cost AP on real images.
constexpr double kDeltaLossWeight = 0.1;
constexpr double kQualityLossWeight = 1;

// An ROI's centre and sides, each [N, K, 2]. Padding gets sides too, so that its logarithms are finite.
struct Reference {
  explicit Reference(const at::Tensor& boxes)
      : centre(boxes.narrow(2, 0, 2).add(boxes.narrow(2, 2, 2)).div(2)),
        sides(boxes.narrow(2, 2, 2).sub(boxes.narrow(2, 0, 2)).clamp_min(kMinDetectionSide)) {}

  at::Tensor centre;
  at::Tensor sides;
};

// Both are [N, K, kMomentCount]. For an upright box, the first four deltas are the usual ones.
at::Tensor encode_moments(const at::Tensor& moments, const Reference& roi) {
  return at::cat({moments.narrow(2, 0, 2).sub(roi.centre).div(roi.sides).mul(RotatedHead::kCentreWeight),
                  moments.narrow(2, 2, 2).sub(roi.sides.log()).mul(RotatedHead::kShapeWeight),
                  moments.narrow(2, 4, 1).mul(RotatedHead::kShapeWeight), moments.narrow(2, 5, 2)},
                 2);
}

at::Tensor decode_moments(const at::Tensor& deltas, const Reference& roi) {
  const at::Tensor shape = deltas.narrow(2, 2, 3).div(RotatedHead::kShapeWeight);
  return at::cat({deltas.narrow(2, 0, 2).div(RotatedHead::kCentreWeight).mul(roi.sides).add(roi.centre),
                  shape.narrow(2, 0, 2).clamp(-kMaxLogScale, kMaxLogScale).add(roi.sides.log()),
                  shape.narrow(2, 2, 1), deltas.narrow(2, 5, 2)},
                 2);
}

// [N, K, kMomentCount] as [N, K, kRotatedBoxFloats].
at::Tensor rectangles_of(const at::Tensor& moments) {
  const Tensors parts = moments.unbind(2);
  const at::Tensor log_ratio = parts[2].sub(parts[3]), spread = log_ratio.cosh();
  // (a, b) points at twice the long side's angle, and its length is the elongation.
  const at::Tensor a = log_ratio.tanh(), b = parts[4].tanh().div(spread);
  constexpr float kClear = RotatedHead::kClearElongation;
  const at::Tensor squareness = a.square().add(b.square()).neg().add(kClear * kClear).relu().div(2);
  const at::Tensor angle = a.mul(b)
                               .mul(2)
                               .addcmul(squareness, parts[6])
                               .atan2(a.square().sub(b.square()).addcmul(squareness, parts[5]))
                               .div(4);
  const at::Tensor elongation = a.mul(angle.mul(2).cos()).addcmul(b, angle.mul(2).sin());
  const at::Tensor scale = parts[2].add(parts[3]).div(2).exp().mul(spread.sqrt()).div(2);
  const at::Tensor u = elongation.add(1).clamp_min(RotatedHead::kLeastSquare).sqrt().mul(scale);
  const at::Tensor v = elongation.neg().add(1).clamp_min(RotatedHead::kLeastSquare).sqrt().mul(scale);
  const at::Tensor cos = angle.cos(), sin = angle.sin();
  return at::stack({parts[0], parts[1], u.mul(cos), u.mul(sin), v.mul(sin).neg(), v.mul(cos)}, 2);
}

// [N, K] float32
at::Tensor pair_ious(const at::Tensor& moments, const at::Tensor& others) {
  const at::Tensor boxes =
      rectangles_of(at::cat({moments, others}).to(at::kFloat)).view({2, -1, 1, kRotatedBoxFloats});
  return rotated_ious(boxes[0], boxes[1]).view(moments.sizes().slice(0, 2));
}

void add_loss(ForwardPass& pass, const at::Tensor& outputs) {
  const SampledRois& rois = pass.losses.rois.back();
  const Reference reference(rois.boxes);
  const at::Tensor truth =
      matched_rows(pass.batch->truth.moments, rois, rois.boxes.size(1)).to(outputs.scalar_type());
  const at::Tensor deltas = outputs.narrow(2, 0, kMomentCount), logits = outputs.select(2, kMomentCount);
  const at::Tensor ious = pair_ious(decode_moments(deltas.detach(), reference), truth);
  const at::Tensor of_deltas = deltas.sub(encode_moments(truth, reference)).abs().sum(2);
  const at::Tensor of_quality = at::softplus(logits).sub(logits.mul(ious));  // binary cross-entropy
  const at::Tensor is_used = rois.labels.gt(0);
  const at::Tensor weights = object_loss_weights(pass, rois.weights.mul(is_used), is_used);
  pass.add_loss(of_quality.mul(kQualityLossWeight).add(of_deltas, kDeltaLossWeight).mul(weights).sum());
}

}  // namespace

RotatedHead::RotatedHead(Network& network) : graph_(network.roi_graphs.size()) {
  const int channels = network.layers[network.box_predictors.back().logits].in_channels;
  RoiGraph& graph = network.roi_graphs.emplace_back();
  graph.pooled_side = 1;
  GraphBuilder builder(network.layers, graph, 0);
  builder.output(
      builder.apply(linear_layer("roi_heads.rotated_predictor", kOutputs, Init::kNormal001), {0, channels}));
}

void RotatedHead::forward(ForwardPass& pass) const {
  const NetworkRunner& runner = pass.runner;
  const at::Tensor& rois = pass.candidates.rois.boxes;
  const at::Tensor outputs =
      as_rows(runner.run(runner.network().roi_graphs[graph_], pass.candidates.hidden).front())
          .view({rois.size(0), rois.size(1), kOutputs})
          .to(pass.is_training() ? runner.context().placement.master_type() : at::kFloat);
  if (pass.is_training()) return add_loss(pass, outputs);

  const at::Tensor moments = decode_moments(outputs, Reference(rois));
  const at::Tensor rectangles = rectangles_of(moments);
  BoxHead::detect(pass,
                  {moments, rotated_ious(rectangles, rectangles), outputs.select(2, kMomentCount).sigmoid()});
  pass.outputs.push_back(rectangles_of(pass.detections.moments));
}

void RotatedHead::decode(std::span<const float> outputs, Detection& /*detection*/, Shape& shape) const {
  shape.corners =
      corners_of(ExactRotatedBox{outputs[0], outputs[1], outputs[2], outputs[3], outputs[4], outputs[5]});
}

std::shared_ptr<const RoiHead> make_rotated_head(Network& network, const ModelOptions& options,
                                                 int /*class_count*/) {
  return options.rotated ? std::make_shared<RotatedHead>(network) : nullptr;
}

}  // namespace frcnn
