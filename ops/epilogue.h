#pragma once

#include <ATen/core/Tensor.h>

#include "ops/jobs/epilogue.h"

// The elementwise work around a convolution, one pass each way. Neither function has autograd. Maps are
// [N, C, H, W], all of one type, and the results are channels-last.

namespace frcnn {

struct Epilogue {
  at::Tensor bias;                 // [C]; may be undefined
  at::Tensor residual;             // a map to add; may be undefined
  bool upsample_residual = false;  // twofold, by nearest neighbour
  bool relu = false;
};

class OpCall;
// For a kernel that finishes `values`, a channels-last map, itself.
EpilogueJob epilogue_job(OpCall& call, const at::Tensor& values, const Epilogue& epilogue);

// relu(values + bias + residual). Overwrites `values` if that is channels-last.
at::Tensor apply_epilogue(const at::Tensor& values, const Epilogue& epilogue);

// The sum of one to three `parts`, and zero wherever `relu_output`, if defined, is not positive.
at::Tensor sum_gradients(at::TensorList parts, const at::Tensor& relu_output);

}  // namespace frcnn
