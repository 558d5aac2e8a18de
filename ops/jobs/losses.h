#pragma once

#include "ops/anchor_grid.h"
#include "ops/jobs/ranking.h"
#include "ops/options.h"

// Faster R-CNN's losses (Ren et al., 2015), with L1, smooth L1 or GIoU (Rezatofighi et al., 2019) on boxes.

namespace frcnn {

constexpr double kSmoothL1Beta = 1.0 / 9;

// The loss on one box, and its derivatives by the predicted deltas.
template <typename Real>
struct BoxError {
  Real loss;
  Real slopes[4];
};

// One direction of a predicted and a wanted box, in units of the reference box's side and from its centre.
// Ratios of areas do not change when an axis is stretched, so GIoU needs no more of the reference.
template <typename Real>
struct GiouAxis {
  Real side, wanted_side, shared, hull;
  // 1 where the predicted edge bounds the overlap, 0 where the hull; a tie halves.
  Real low_inside, high_inside;

  FRCNN_HOST_DEVICE static Real side_of(Real delta, CoderWeights coder) {
    return std::exp(smaller<Real>(delta / coder.size, kMaxLogScale));
  }

  FRCNN_HOST_DEVICE static Real is_below(Real a, Real b) { return a == b ? Real{0.5} : a < b ? 1 : 0; }

  FRCNN_HOST_DEVICE GiouAxis(Real centre, Real size, Real wanted_centre, Real wanted_size, CoderWeights coder)
      : side(side_of(size, coder)), wanted_side(side_of(wanted_size, coder)) {
    const Real low = centre / coder.centre - side / 2;
    const Real high = centre / coder.centre + side / 2;
    const Real wanted_low = wanted_centre / coder.centre - wanted_side / 2;
    const Real wanted_high = wanted_centre / coder.centre + wanted_side / 2;
    shared = larger(smaller(high, wanted_high) - larger(low, wanted_low), Real{0});
    hull = larger(high, wanted_high) - smaller(low, wanted_low);
    low_inside = is_below(wanted_low, low);
    high_inside = is_below(high, wanted_high);
  }
};

// 1 - GIoU, times the coder's factor on the centres.
template <typename Real>
FRCNN_HOST_DEVICE BoxError<Real> giou_error(const Real (&deltas)[4], const Real (&wanted)[4],
                                            CoderWeights coder) {
  const GiouAxis<Real> x(deltas[0], deltas[2], wanted[0], wanted[2], coder);
  const GiouAxis<Real> y(deltas[1], deltas[3], wanted[1], wanted[3], coder);
  const Real shared = x.shared * y.shared;
  const Real hull = x.hull * y.hull;
  const Real either = x.side * y.side + x.wanted_side * y.wanted_side - shared;
  const Real by_area = shared / (either * either) - 1 / hull;
  const Real by_shared = -1 / either - by_area;
  const Real by_hull = either / (hull * hull);

  BoxError<Real> error{(2 - shared / either - either / hull) * coder.centre, {}};
  for (int axis = 0; axis < 2; ++axis) {
    const GiouAxis<Real>& own = axis == 0 ? x : y;
    const GiouAxis<Real>& other = axis == 0 ? y : x;
    const Real inner = own.shared > 0 ? by_shared * other.shared : 0;
    const Real outer = by_hull * other.hull;
    const Real by_high = outer + own.high_inside * (inner - outer) + by_area * other.side;
    const Real by_low = -(outer + own.low_inside * (inner - outer) + by_area * other.side);
    const bool is_capped = deltas[axis + 2] / coder.size > kMaxLogScale;
    error.slopes[axis] = by_high + by_low;
    error.slopes[axis + 2] = is_capped ? 0 : (by_high - by_low) * own.side / 2 * coder.centre / coder.size;
  }
  return error;
}

template <typename Real>
FRCNN_HOST_DEVICE Real iou_of_deltas(const Real (&deltas)[4], const BoxDeltas& target, CoderWeights coder) {
  const GiouAxis<Real> x(deltas[0], deltas[2], target.dx, target.dw, coder);
  const GiouAxis<Real> y(deltas[1], deltas[3], target.dy, target.dh, coder);
  const Real shared = x.shared * y.shared;
  return shared / (x.side * y.side + x.wanted_side * y.wanted_side - shared);
}

template <typename Real>
FRCNN_HOST_DEVICE BoxError<Real> box_error(const Real (&deltas)[4], const BoxDeltas& target, BoxLoss kind,
                                           CoderWeights coder) {
  const Real wanted[4] = {target.dx, target.dy, target.dw, target.dh};
  if (kind == BoxLoss::kGiou) return giou_error(deltas, wanted, coder);
  const Real beta = kind == BoxLoss::kSmoothL1 ? static_cast<Real>(kSmoothL1Beta) : 0;
  BoxError<Real> error{};
  for (int i = 0; i < 4; ++i) {
    const Real miss = deltas[i] - wanted[i];
    const bool is_near = std::abs(miss) < beta;
    error.loss += is_near ? miss * miss / (2 * beta) : std::abs(miss) - beta / 2;
    error.slopes[i] = is_near ? miss / beta : miss > 0 ? 1 : miss < 0 ? -1 : miss;  // NaN passes.
  }
  return error;
}

// The logits that take part in a row's softmax.
struct SoftmaxClasses {
  const uint8_t* known;  // null for all

  FRCNN_HOST_DEVICE bool has(int label) const { return known == nullptr || label == 0 || known[label] != 0; }
};

// What the gradient of each of a row's values follows from.
template <typename Real>
struct RowLoss {
  Real of_class;
  Real of_box;
  int label;  // the anchor's shape, or the ROI's class
  int first_delta;
  Real factor;  // the row's weight times the loss scale
  Real wanted;  // the probability that `label` should have; in a softmax, the background should have the rest
  Real log_sum;
  SoftmaxClasses softmax;
  Real slopes[4];
};

// One stage's class and box losses, with their gradients. The RPN has `places`, and a sigmoid of one logit in
// each row. The box head has `roi_labels`, and a softmax of all.
struct LossJob {
  ElementType type;
  int rows;
  int width;
  int classes;
  int boxes;
  const void* values;  // [rows, width]: `classes` logits, `boxes` groups of four deltas, padding
  void* gradients;     // [rows, width], or null
  void* terms;         // [2] of the type's SumOf

  const AnchorPlace* places;
  const float* is_object;
  const int64_t* roi_labels;
  const BoxDeltas* targets;
  const float* weights;
  const uint8_t* known;  // [images, classes], or null

  double divisor;  // of the weights; times the sum of `counts`, unless that is null
  const int* counts;
  int images;
  const double* loss_scale;  // or null
  BoxLoss kind;
  CoderWeights coder;
  float quality;  // as in LossRule, as is the next
  float box_weight = 1;

  FRCNN_HOST_DEVICE bool has_softmax() const { return roi_labels != nullptr; }

  // An ROI without a box may show an object of an unknown class, so it says nothing about that class.
  FRCNN_HOST_DEVICE SoftmaxClasses softmax_of(int row) const {
    if (known == nullptr || roi_labels[row] != 0) return {nullptr};
    return {known + int64_t{row / (rows / images)} * classes};
  }

  FRCNN_HOST_DEVICE double whole_divisor() const {
    if (counts == nullptr) return divisor;
    int sampled = 0;
    for (int image = 0; image < images; ++image) sampled += counts[image];
    return divisor * larger(sampled, 1);
  }

  // `log_sum` is the log of the sum of the logits' exponentials, for a softmax.
  template <typename T, typename Real>
  FRCNN_HOST_DEVICE RowLoss<Real> loss_of(int row, const T* own, Real log_sum) const {
    const Real weight = weights[row] / static_cast<Real>(whole_divisor());
    RowLoss<Real> loss{};
    loss.label = bounded(has_softmax() ? static_cast<int>(roi_labels[row]) : places[row].shape, classes - 1);
    loss.softmax = softmax_of(row);
    loss.first_delta = classes + (boxes == 1 ? 0 : 4 * loss.label);
    loss.factor = loss_scale != nullptr ? weight * static_cast<Real>(*loss_scale) : weight;
    loss.wanted = has_softmax() ? 1 : is_object[row];
    const Real logit = widen(own[loss.label]);
    loss.log_sum = has_softmax() ? log_sum : larger(logit, Real{0}) + std::log1p(std::exp(-std::abs(logit)));
    loss.of_class = weight * (loss.log_sum - loss.wanted * logit);
    if (has_softmax() ? loss.label == 0 : loss.wanted == 0) return loss;

    const T* at = own + loss.first_delta;
    const Real deltas[4] = {widen(at[0]), widen(at[1]), widen(at[2]), widen(at[3])};
    const BoxError<Real> error = box_error(deltas, targets[row], kind, coder);
    loss.of_box = weight * box_weight * error.loss;
    for (int i = 0; i < 4; ++i) loss.slopes[i] = box_weight * error.slopes[i];
    if (quality == 0) return loss;

    loss.wanted = larger<Real>(1 - quality * (1 - iou_of_deltas(deltas, targets[row], coder)), 0);
    loss.of_class += weight * (1 - loss.wanted) * (logit - widen(own[0]));
    return loss;
  }

  template <typename Real>
  FRCNN_HOST_DEVICE Real gradient(const RowLoss<Real>& loss, int index, Real value) const {
    Real slope = 0;
    if (index == loss.label) {
      slope = std::exp(value - loss.log_sum) - loss.wanted;
    } else if (index < classes && has_softmax() && loss.softmax.has(index)) {
      slope = std::exp(value - loss.log_sum) - (index == 0 ? 1 - loss.wanted : 0);
    }
    for (int i = 0; i < 4; ++i) slope = index == loss.first_delta + i ? loss.slopes[i] : slope;
    return loss.factor * slope;
  }
};

}  // namespace frcnn
