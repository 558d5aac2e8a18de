#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>

#include "detection/model/plans/plan.h"
#include "ops/cpu/machine.h"
#include "ops/maps.h"

namespace frcnn {
namespace {

at::Tensor as_type(const at::Tensor& tensor, at::ScalarType type) {
  return tensor.defined() ? tensor.to(type) : tensor;
}

}  // namespace

// On most CPUs LibTorch convolves half precision slowly, and on some it has no backward pass for it. Float32
// sums that are rounded at the end are what it would give.
bool ConvolutionPlan::needs_widening(const at::Tensor& input) const {
  return input.is_cpu() && (input.scalar_type() == at::kHalf ||
                            (input.scalar_type() == at::kBFloat16 && !cpu::onednn_has_bf16()));
}

at::Tensor ConvolutionPlan::forward(const at::Tensor& input, const at::Tensor& weight,
                                    const Epilogue& epilogue) const {
  if (needs_widening(input)) {
    const Epilogue wide{as_type(epilogue.bias, at::kFloat), as_type(epilogue.residual, at::kFloat),
                        epilogue.upsample_residual, epilogue.relu};
    return ConvolutionPlan::forward(input.to(at::kFloat), weight.to(at::kFloat), wide)
        .to(input.scalar_type());
  }
  // oneDNN adds a bias for free.
  const bool adds_bias = input.is_cpu() && !epilogue.residual.defined();
  const at::Tensor output =
      at::convolution(input, weight, adds_bias ? epilogue.bias : at::Tensor(), {layer_.stride, layer_.stride},
                      {layer_.padding, layer_.padding}, {1, 1}, /*transposed=*/false, {0, 0}, layer_.groups);
  Epilogue rest = epilogue;
  if (adds_bias) rest.bias.reset();
  return rest.bias.defined() || rest.residual.defined() || rest.relu ? apply_epilogue(output, rest) : output;
}

ConvolutionGradients ConvolutionPlan::backward(const at::Tensor& input, const at::Tensor& weight,
                                               const at::Tensor& gradient, std::array<bool, 3> wanted) const {
  // In bf16, oneDNN's gradient by the weight can be NaN if a map is narrower than the window.
  if (needs_widening(input) ||
      (input.is_cpu() && input.scalar_type() == at::kBFloat16 && input.size(3) < layer_.kernel)) {
    ConvolutionGradients of = ConvolutionPlan::backward(input.to(at::kFloat), weight.to(at::kFloat),
                                                        gradient.to(at::kFloat), wanted);
    for (at::Tensor* each : {&of.input, &of.weight, &of.bias}) *each = as_type(*each, input.scalar_type());
    return of;
  }
  // oneDNN takes the bias's gradient on its way.
  const bool sums_apart = gradient.is_cuda() && std::exchange(wanted[2], false);
  const auto [of_input, of_weight, of_bias] = at::convolution_backward(
      gradient, input, weight, weight.sizes().slice(0, 1), {layer_.stride, layer_.stride},
      {layer_.padding, layer_.padding}, {1, 1}, /*transposed=*/false, {0, 0}, layer_.groups, wanted);
  return {of_input, of_weight, sums_apart ? sum_channels(gradient) : of_bias};
}

const PlanKind kPlain{"plain convolutions", std::nullopt, make_plan<ConvolutionPlan>};

}  // namespace frcnn
