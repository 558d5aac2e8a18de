#include "tests/ops/slow_box_loss.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/smooth_l1_loss.h>

namespace frcnn::slow {
namespace {

constexpr double kSmoothL1Beta = 1.0 / 9;

// [rows, 2] each, in units of the reference box's sides and from its centre.
struct Edges {
  at::Tensor low;
  at::Tensor high;

  at::Tensor area() const {
    const at::Tensor sides = high.sub(low).clamp_min(0);
    return sides.narrow(1, 0, 1).mul(sides.narrow(1, 1, 1));
  }
};

Edges edges_of(const at::Tensor& deltas, CoderWeights coder) {
  const at::Tensor centre = deltas.narrow(1, 0, 2).div(coder.centre);
  const at::Tensor half = deltas.narrow(1, 2, 2).div(coder.size).clamp_max(kMaxLogScale).exp().mul(0.5);
  return {centre.sub(half), centre.add(half)};
}

// 1 - GIoU. Ratios of areas do not change when an axis is stretched, so the reference boxes are not needed.
at::Tensor giou_loss(const Edges& a, const Edges& b) {
  const at::Tensor shared = Edges{a.low.maximum(b.low), a.high.minimum(b.high)}.area();
  const at::Tensor hull = Edges{a.low.minimum(b.low), a.high.maximum(b.high)}.area();
  const at::Tensor either = a.area().add(b.area()).sub(shared);
  return shared.div(either).add(either.div(hull)).neg().add(2);
}

}  // namespace

at::Tensor box_loss(const at::Tensor& deltas, const at::Tensor& targets, const at::Tensor& weights,
                    BoxLoss kind, CoderWeights coder) {
  const at::Tensor predicted = deltas.to(weights.scalar_type());
  const at::Tensor wanted = targets.to(weights.scalar_type());
  at::Tensor errors;
  switch (kind) {
    case BoxLoss::kL1:
      errors = predicted.sub(wanted).abs();
      break;
    case BoxLoss::kSmoothL1:
      errors = at::smooth_l1_loss(predicted, wanted, at::Reduction::None, kSmoothL1Beta);
      break;
    case BoxLoss::kGiou:
      errors = giou_loss(edges_of(predicted, coder), edges_of(wanted, coder)).mul(coder.centre);
      break;
  }
  return errors.mul(weights).sum();
}

at::Tensor box_iou(const at::Tensor& deltas, const at::Tensor& targets, CoderWeights coder) {
  const Edges a = edges_of(deltas.to(at::kDouble), coder), b = edges_of(targets.to(at::kDouble), coder);
  const at::Tensor shared = Edges{a.low.maximum(b.low), a.high.minimum(b.high)}.area();
  return shared.div(a.area().add(b.area()).sub(shared));
}

}  // namespace frcnn::slow
