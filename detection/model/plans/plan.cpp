#include "detection/model/plans/plan.h"

#include "ops/autograd.h"
#include "ops/jobs/epilogue.h"
#include "ops/maps.h"

namespace frcnn {
namespace {

using torch::autograd::AutogradContext;

// What both passes need beside the tensors.
struct Call {
  const ConvolutionPlan* plan = nullptr;
  bool upsample_residual = false;
  bool relu = false;
  int aliases = 1;
  std::array<bool, 3> wanted{};  // as `backward` takes it
  bool differentiates_residual = false;
};

// The convolution and its epilogue as one autograd node.
struct Convolve : torch::autograd::Function<Convolve> {
  static Tensors forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                         const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& residual,
                         const Call& call) {
    const at::Tensor output = call.plan->forward(
        input, weight,
        {bias.value_or(at::Tensor()), residual.value_or(at::Tensor()), call.upsample_residual, call.relu});
    context->save_for_backward({input, weight, call.relu ? output : at::Tensor()});
    Saved<Call>::put(context, call);
    context->set_materialize_grads(false);
    Tensors outputs{output};
    // variable_data() shares the memory, but autograd takes it for a tensor of its own.
    while (std::ssize(outputs) < call.aliases) outputs.push_back(output.variable_data());
    return outputs;
  }

  static Tensors backward(AutogradContext* context, Tensors gradients) {
    const Call& call = Saved<Call>::get(context);
    const Tensors saved = context->get_saved_variables();
    std::erase_if(gradients, [](const at::Tensor& gradient) { return !gradient.defined(); });
    if (gradients.empty()) return Tensors(5);
    const at::Tensor sum = sum_gradients(gradients, saved[2]);
    const ConvolutionGradients of = call.plan->backward(saved[0], saved[1], sum, call.wanted);
    at::Tensor of_residual;
    if (call.differentiates_residual) of_residual = call.upsample_residual ? sum_pool_map(sum) : sum;
    return {of.input, of.weight, of.bias, of_residual, {}};
  }
};

}  // namespace

Tensors ConvolutionPlan::apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                               int uses) const {
  if (!at::GradMode::is_enabled()) return {forward(input, weight, epilogue)};
  Call call;
  call.plan = this;
  call.upsample_residual = epilogue.upsample_residual;
  call.relu = epilogue.relu;
  call.aliases = std::min(uses, kMaxGradientParts);
  call.wanted = {needs_gradient(input), needs_gradient(weight), needs_gradient(epilogue.bias)};
  call.differentiates_residual = needs_gradient(epilogue.residual);
  return Convolve::apply(input, weight, if_defined(epilogue.bias), if_defined(epilogue.residual), call);
}

PlanContext plan_context(const Config& config, const Placement& placement, const FailedPaths& failed) {
  PlanContext context{placement, failed};
  context.has_convnext_kernels = placement.device.is_cpu() || config.gpu.fused_convnext;
  context.skips_padding = placement.device.is_cpu();
  if (!config.gpu.blocked_stem) std::erase(context.kinds, &kBlockedStem);
  if (!config.gpu.fused_convolutions) std::erase(context.kinds, &kCudnnFused);
  if (config.cpu.winograd == When::kNever) std::erase(context.kinds, &kWinograd);
  if (config.cpu.winograd == When::kAlways) std::ranges::replace(context.kinds, &kWinograd, &kAlwaysWinograd);
  return context;
}

const PlanKind& choose_plan(const Layer& layer, const PlanContext& context) {
  return **std::ranges::find_if(context.kinds, [&](const PlanKind* kind) {
    return kind->can_run(layer, context.placement) && kind->is_better(layer, context.placement);
  });
}

}  // namespace frcnn
