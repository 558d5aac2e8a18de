#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace frcnn {

struct ConvolutionShape {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
};

// relu(convolution(input, weight) + bias + residual), with autograd. On a GPU it is one cuDNN call.
at::Tensor convolution_relu(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                            const std::optional<at::Tensor>& residual, const ConvolutionShape& shape);

// The bare convolution; `bias` may be undefined.
at::Tensor convolve(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                    const ConvolutionShape& shape);

}  // namespace frcnn
