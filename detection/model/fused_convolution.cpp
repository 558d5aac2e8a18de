#include "detection/model/fused_convolution.h"

#include <ATen/Context.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/cudnn_convolution_add_relu.h>
#include <ATen/ops/cudnn_convolution_relu.h>
#include <ATen/ops/upsample_nearest2d_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include <array>

#include "ops/jobs/epilogue.h"

namespace frcnn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::array<int64_t, 2> both(int64_t value) { return {value, value}; }

at::Tensor convolve_and_finish(const Convolution& convolution, const Epilogue& epilogue) {
  const auto& [input, weight, shape] = convolution;
  // LibTorch's fused calls ignore the request for repeatable results.
  if (input.is_cuda() && epilogue.relu && !epilogue.enlarges_other &&
      !at::globalContext().deterministicCuDNN()) {
    return epilogue.other.defined()
               ? at::cudnn_convolution_add_relu(input, weight, epilogue.other, 1, epilogue.bias,
                                                both(shape.stride), both(shape.padding), both(1),
                                                shape.groups)
               : at::cudnn_convolution_relu(input, weight, epilogue.bias, both(shape.stride),
                                            both(shape.padding), both(1), shape.groups);
  }
  // oneDNN adds a bias for free.
  if (input.is_cpu() && !epilogue.relu && !epilogue.other.defined())
    return convolve(convolution, epilogue.bias);
  return apply_epilogue(convolve(convolution), epilogue);
}

// What both passes need beside the tensors.
struct Plan : torch::CustomClassHolder {
  ConvolutionShape shape;
  bool has_other = false;
  bool enlarges_other = false;
  bool relu = false;
  int outputs = 1;
};

struct FusedConvolution : torch::autograd::Function<FusedConvolution> {
  static variable_list forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                               const at::Tensor& bias, const std::optional<at::Tensor>& other,
                               const Plan& plan) {
    const at::Tensor output = convolve_and_finish(
        {input, weight, plan.shape}, {bias, other.value_or(at::Tensor()), plan.enlarges_other, plan.relu});
    context->save_for_backward({input, weight, plan.relu ? output : at::Tensor()});
    context->saved_data["plan"] = c10::IValue::make_capsule(c10::make_intrusive<Plan>(plan));
    context->set_materialize_grads(false);
    variable_list outputs{output};
    // variable_data() shares the memory, but autograd takes it for a tensor of its own.
    while (std::ssize(outputs) < plan.outputs) outputs.push_back(output.variable_data());
    return outputs;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const auto plan = c10::static_intrusive_pointer_cast<Plan>(context->saved_data["plan"].toCapsule());
    const variable_list saved = context->get_saved_variables();
    std::erase_if(gradients, [](const at::Tensor& gradient) { return !gradient.defined(); });
    if (gradients.empty()) return variable_list(5);
    const at::Tensor sum = sum_gradients(gradients, saved[2]);

    const std::array needed{context->needs_input_grad(0), context->needs_input_grad(1),
                            context->needs_input_grad(2)};
    const std::array bias_size{sum.size(1)};
    const ConvolutionShape& shape = plan->shape;
    const auto [input, weight, bias] = at::convolution_backward(
        sum, saved[0], saved[1], at::IntArrayRef(bias_size), both(shape.stride), both(shape.padding), both(1),
        /*transposed=*/false, both(0), shape.groups, needed);
    at::Tensor other = plan->has_other ? sum : at::Tensor();
    if (plan->enlarges_other) {
      other = at::upsample_nearest2d_backward(sum, sum.sizes().slice(2),
                                              {sum.size(0), sum.size(1), sum.size(2) / 2, sum.size(3) / 2});
    }
    return {input, weight, bias, other, {}};
  }
};

// [N, 3, H, W] as [N, H / 2, W / 2, 2, 2, 3].
at::Tensor as_blocks(const at::Tensor& tensor) {
  return tensor.unflatten(3, {-1, 2}).unflatten(2, {-1, 2}).permute({0, 2, 4, 3, 5, 1});
}

}  // namespace

at::Tensor convolve(const Convolution& convolution, const at::Tensor& bias) {
  const auto& [input, weight, shape] = convolution;
  return at::convolution(input, weight, bias, both(shape.stride), both(shape.padding), both(1),
                         /*transposed=*/false, both(0), shape.groups);
}

std::vector<at::Tensor> fused_convolution(const Convolution& convolution, const Epilogue& epilogue,
                                          int uses) {
  if (!at::GradMode::is_enabled()) return {convolve_and_finish(convolution, epilogue)};
  Plan plan;
  plan.shape = convolution.shape;
  plan.has_other = epilogue.other.defined();
  plan.enlarges_other = epilogue.enlarges_other;
  plan.relu = epilogue.relu;
  plan.outputs = std::min(uses, kMaxGradientParts);
  return FusedConvolution::apply(convolution.input, convolution.weight, epilogue.bias,
                                 plan.has_other ? std::optional(epilogue.other) : std::nullopt, plan);
}

Convolution suited_to_device(const Convolution& convolution) {
  const auto& [input, weight, shape] = convolution;
  if (input.is_cuda() && input.element_size() == 2 && weight.size(2) == 7) return stem_on_blocks(convolution);
  // For a strided 1 x 1 convolution whose channels do not fill its vectors, oneDNN's backward pass writes
  // past the end of its workspace.
  if (input.is_cpu() && weight.size(2) == 1 && shape.stride > 1 && weight.size(1) % 16 != 0) {
    const at::Tensor cells = input.slice(2, 0, {}, shape.stride).slice(3, 0, {}, shape.stride);
    return {cells.contiguous(at::MemoryFormat::ChannelsLast), weight, {.groups = shape.groups}};
  }
  return convolution;
}

// With a row and a column of zeros before it, the kernel covers the blocks from 2 before a cell to 1 after
// it.
Convolution stem_on_blocks(const Convolution& stem) {
  const at::Tensor blocks = as_blocks(stem.input);
  const int64_t height = blocks.size(1);
  const int64_t width = blocks.size(2);
  const at::Tensor input = blocks.new_zeros({blocks.size(0), height + 3, width + 3, 16});
  input.narrow(1, 2, height).narrow(2, 2, width).narrow(3, 0, 12).unflatten(3, {2, 2, 3}).copy_(blocks);
  const at::Tensor weight =
      at::constant_pad_nd(as_blocks(at::constant_pad_nd(stem.weight, {1, 0, 1, 0})).flatten(3), {0, 4});
  return {input.permute({0, 3, 1, 2}), weight.contiguous().permute({0, 3, 1, 2})};
}

}  // namespace frcnn
