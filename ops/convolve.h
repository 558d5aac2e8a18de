#pragma once

#include "ops/epilogue.h"

// Our own convolutions on the CPU, without groups, in float32 or bf16. Maps are [N, C, H, W] and weights
// [outputs, C, side, side]. Results are channels-last, and do not depend on the number of threads.

namespace frcnn {

struct CpuConvolution {
  int side = 1;
  int stride = 1;
  int padding = 0;
  // It has floats between its transforms whatever the type, and needs a side of 3, a stride and
  // a padding of 1, and a multiple of 16 inputs and outputs. Otherwise bf16 needs `cpu::multiplies_bf16()`.
  bool by_winograd = false;

  struct Filters {
    at::Tensor words;
    int64_t inputs = 0;
    int64_t outputs = 0;
    at::ScalarType type = at::kFloat;
  };

  Filters pack(const at::Tensor& weight) const;
  at::Tensor forward(const at::Tensor& input, const Filters& filters, const Epilogue& epilogue) const;

  // `gradient` is by the bare convolution's output. The first needs a stride of 1.
  at::Tensor input_gradient(const at::Tensor& weight, const at::Tensor& gradient) const;
  at::Tensor weight_gradient(const at::Tensor& input, const at::Tensor& gradient) const;
};

}  // namespace frcnn
