// ConvNeXt's depthwise convolution on the CPU's own kernel.

#include "detection/model/plans/plan.h"
#include "ops/convolution/kernels.h"
#include "ops/convolve.h"
#include "ops/cpu/machine.h"
#include "ops/maps.h"

namespace frcnn {
namespace {

struct Depthwise : ConvolutionPlan {
  using ConvolutionPlan::ConvolutionPlan;

  // In a ConvNeXt, the LayerNorm that follows adds the bias.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& weight,
                     const Epilogue& epilogue) const override {
    const at::Tensor output = convolve_depthwise(input, weight);
    const bool is_all = !epilogue.bias.defined() && !epilogue.residual.defined() && !epilogue.relu;
    return is_all ? output : apply_epilogue(output, epilogue);
  }

  ConvolutionGradients backward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& gradient,
                                std::array<bool, 3> wanted) const override {
    const DepthwiseGradients of = depthwise_gradients(input, weight, gradient);
    return {of.input, of.weight, wanted[2] ? sum_channels(gradient) : at::Tensor()};
  }
};

bool can_run_depthwise(const Layer& layer, const Placement& placement) {
  return placement.device.is_cpu() &&
         (placement.compute_type == at::kFloat || placement.compute_type == at::kBFloat16) &&
         layer.is_depthwise() && layer.in_channels % cpu::kDepthwiseChannels == 0 &&
         layer.kernel == cpu::kDepthwiseSide && layer.stride == 1 && layer.padding == layer.kernel / 2;
}

}  // namespace

const PlanKind kDepthwise{
    "depthwise convolutions", std::nullopt, make_plan<Depthwise>, can_run_depthwise,
    [](const Layer&, const Placement&) { return cpu::usable_vectors() != cpu::Vectors::kBaseline; }};

}  // namespace frcnn
