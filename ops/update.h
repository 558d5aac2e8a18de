#pragma once

#include <ATen/core/Tensor.h>

#include "ops/update_rule.h"

namespace frcnn {

// All trainable parameters, end to end. T is a multiple of kParameterBlock. The master type is float32, or
// float64 on the CPU.
struct FlatParameters {
  at::Tensor weights;  // [T] master type, unfolded
  // [T] compute type: each weight times its channel's scale. It may be `weights` itself, where the two would
  // be equal.
  at::Tensor compute;
  at::Tensor gradients;         // [T] master type: of the scaled loss, with respect to `compute`
  at::Tensor first_moment;      // [T] master type: SGD's momentum, or AdamW's mean
  at::Tensor second_moment;     // [T] master type; undefined for SGD
  at::Tensor average;           // [T] master type; undefined without a weight average
  at::Tensor scales;            // [F] master type; may be empty
  at::Tensor segments;          // [P, kSegmentFields] int64, rows of ParameterSegment
  at::Tensor segment_of_block;  // [T / kParameterBlock] int32
  at::Tensor scalars;           // [kUpdateScalarCount] float64
};

// Writes `compute` from `weights`.
void fold_parameters(const FlatParameters& parameters);

// Writes each of `gradients`, or adds it, to its target: a dense view of `FlatParameters::gradients` with the
// same shape, channels-last if it has four dimensions.
void store_gradients(at::TensorList gradients, at::TensorList targets, bool adds);

// One optimizer step: takes the gradients back to the unfolded weights, removes the loss scale, clips,
// updates, averages and rewrites `compute`. A step whose gradient norm is not finite changes only `scalars`.
// The gradients are left as they were, and the result is the same for any number of threads.
void update_parameters(const FlatParameters& parameters, const UpdateRule& rule);

}  // namespace frcnn
