#include "detection/model/fused_convolution.h"

#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/cudnn_convolution_add_relu.h>
#include <ATen/ops/cudnn_convolution_relu.h>
#include <ATen/ops/threshold_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include <array>

namespace frcnn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::array<int64_t, 2> both(int64_t value) { return {value, value}; }

// cuDNN's fused forward passes have no derivative of their own.
struct ConvolutionRelu : torch::autograd::Function<ConvolutionRelu> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual, int64_t stride,
                            int64_t padding, int64_t groups) {
    at::Tensor output;
    if (!input.is_cuda()) {
      output = convolve(input, weight, bias, {stride, padding, groups});
      if (residual) output.add_(*residual);
      output.relu_();
    } else if (residual) {
      output = at::cudnn_convolution_add_relu(input, weight, *residual, 1, bias, both(stride), both(padding),
                                              both(1), groups);
    } else {
      output = at::cudnn_convolution_relu(input, weight, bias, both(stride), both(padding), both(1), groups);
    }
    context->save_for_backward({input, weight, output});
    context->saved_data["shape"] = std::vector{stride, padding, groups};
    context->saved_data["has_residual"] = residual.has_value();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const std::vector<int64_t> shape = context->saved_data["shape"].toIntVector();
    const at::Tensor masked = at::threshold_backward(gradients[0], saved[2], 0);
    const std::array needed{context->needs_input_grad(0), context->needs_input_grad(1),
                            context->needs_input_grad(2)};
    const std::array bias_size{saved[1].size(0)};
    const auto [input, weight, bias] =
        at::convolution_backward(masked, saved[0], saved[1], at::IntArrayRef(bias_size), both(shape[0]),
                                 both(shape[1]), both(1), /*transposed=*/false, both(0), shape[2], needed);
    return {input, weight, bias, context->saved_data["has_residual"].toBool() ? masked : at::Tensor(),
            {},    {},     {}};
  }
};

}  // namespace

at::Tensor convolution_relu(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                            const std::optional<at::Tensor>& residual, const ConvolutionShape& shape) {
  return ConvolutionRelu::apply(input, weight, bias, residual, shape.stride, shape.padding, shape.groups);
}

at::Tensor convolve(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                    const ConvolutionShape& shape) {
  return at::convolution(input, weight, bias, both(shape.stride), both(shape.padding), both(1),
                         /*transposed=*/false, both(0), shape.groups);
}

}  // namespace frcnn
