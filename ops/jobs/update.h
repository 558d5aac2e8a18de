#pragma once

#include <cmath>

#include "ops/box.h"
#include "ops/elements.h"
#include "ops/update_rule.h"

// SGD with momentum, AdamW (Loshchilov and Hutter, 2019), and loss scaling (Micikevicius et al., 2018).

namespace frcnn {

// The buffers of FlatParameters; null where a tensor is undefined.
struct UpdateJob {
  bool master_is_double;
  ElementType compute_type;
  int64_t blocks;
  void* weights;
  void* compute;
  const void* gradients;
  void* first_moment;
  void* second_moment;
  void* average;
  const void* scales;
  const ParameterSegment* segments;
  const int* segment_of_block;
  double* scalars;
  UpdateRule rule;
};

// Takes gradients of any type to their places in the flat buffer. The parts fit a kernel's arguments.
struct GradientStoreJob {
  static constexpr int kMaxParts = 112;

  struct Part {
    const void* source;
    void* target;
    int64_t size;
    ElementType type;  // of the source; the target has its SumOf
  };

  int part_count;
  bool adds;
  Part parts[kMaxParts];
};

// What is the same for every element of one step.
template <typename Real>
struct StepFactors {
  bool applies;
  Real gradient;  // undoes the loss scale, and clips
  Real step_size;
  Real decay;  // SGD: the weight's share in the gradient. AdamW: the share of the weight that goes.
  Real momentum, momentum_rest;
  Real beta2, beta2_rest;
  Real root_correction;
  Real epsilon;
  Real average_rest;
  Real if_agreeing, if_opposed;  // AdamW's factors on a step, by the signs of the momentum and the gradient

  FRCNN_HOST_DEVICE StepFactors at_rate(Real factor, OptimizerKind kind) const {
    StepFactors own = *this;
    own.step_size *= factor;
    if (kind != OptimizerKind::kSgd) own.decay *= factor;
    return own;
  }

  FRCNN_HOST_DEVICE Real sgd(Real weight, Real raw_gradient, Real own_decay, Real& velocity) const {
    velocity = momentum * velocity + (raw_gradient * gradient + own_decay * weight);
    return weight - step_size * velocity;
  }

  FRCNN_HOST_DEVICE Real adamw(Real weight, Real raw_gradient, Real own_decay, Real& mean,
                               Real& square) const {
    const Real clipped = raw_gradient * gradient;
    mean = momentum * mean + momentum_rest * clipped;
    square = beta2 * square + beta2_rest * clipped * clipped;
    const Real size = step_size * (mean * clipped > 0 ? if_agreeing : if_opposed);
    return weight - own_decay * weight - size * mean / (std::sqrt(square) * root_correction + epsilon);
  }

  FRCNN_HOST_DEVICE Real averaged(Real average, Real weight) const {
    return average + average_rest * (weight - average);
  }
};

FRCNN_HOST_DEVICE void count_step(bool applied, const UpdateRule& rule, double* scalars) {
  scalars[applied ? kAppliedSteps : kSkippedSteps] += 1;
  scalars[applied ? kAppliedInARow : kSkippedInARow] += 1;
  scalars[applied ? kSkippedInARow : kAppliedInARow] = 0;
  if (!rule.scale_loss) return;
  if (!applied) {
    scalars[kLossScale] /= 2;
  } else if (static_cast<int64_t>(scalars[kAppliedInARow]) % kLossScaleGrowthSteps == 0) {
    scalars[kLossScale] *= 2;
  }
}

// Advances `scalars` by one step. `squares` is the sum over the unfolded gradients, loss scale included.
template <typename Real>
FRCNN_HOST_DEVICE StepFactors<Real> begin_step(double squares, const UpdateRule& rule, double* scalars) {
  const double loss_scale = scalars[kLossScale];
  const double norm = ::sqrt(squares) / loss_scale;
  const double clip = rule.clip_norm > 0 ? smaller(rule.clip_norm / (norm + 1e-6), 1.0) : 1.0;
  const double rate = scalars[kLearningRate];
  const bool adam = rule.kind != OptimizerKind::kSgd;
  StepFactors<Real> factors{};
  factors.applies = norm < HUGE_VAL;
  scalars[kGradientNorm] = norm;
  count_step(factors.applies, rule, scalars);
  if (!factors.applies) return factors;

  const double step = scalars[kAppliedSteps];
  factors.gradient = static_cast<Real>(clip / loss_scale);
  factors.step_size = static_cast<Real>(adam ? rate / (1 - ::pow(rule.momentum, step)) : rate);
  factors.decay = static_cast<Real>(adam ? rate * rule.weight_decay : rule.weight_decay);
  factors.momentum = static_cast<Real>(rule.momentum);
  factors.momentum_rest = static_cast<Real>(1 - rule.momentum);
  factors.beta2 = static_cast<Real>(rule.beta2);
  factors.beta2_rest = static_cast<Real>(1 - rule.beta2);
  factors.root_correction = static_cast<Real>(1 / ::sqrt(1 - ::pow(rule.beta2, step)));
  factors.epsilon = static_cast<Real>(rule.epsilon);
  factors.average_rest = static_cast<Real>(1 - scalars[kAverageDecay]);
  // The paper divides by each tensor's share of agreeing weights. A constant saves a pass over the gradients.
  const bool cautious = rule.kind == OptimizerKind::kCautiousAdamW;
  factors.if_agreeing = static_cast<Real>(cautious ? 1.5 : 1);
  factors.if_opposed = cautious ? 0 : 1;
  return factors;
}

}  // namespace frcnn
