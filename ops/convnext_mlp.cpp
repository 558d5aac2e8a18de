#include "ops/convnext_mlp.h"

#include "ops/autograd.h"
#include "ops/convolution/mlp.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

using Filters = CpuConvolution::Filters;

constexpr const char* kName = "apply_mlp";

// The tensors that can have a gradient. The norm's three are in the order of CellSum.
enum Input {
  kMap,
  kInputBias,
  kNormWeight,
  kNormShift,
  kFc1,
  kFc1Bias,
  kFc2,
  kFc2Bias,
  kScale,
  kResidual,
  kInputs
};

struct Settings {
  double epsilon;
  at::Tensor factors;
};

// What both passes share.
cpu::MlpJob job_for(OpCall& call, at::TensorList in, const Settings& settings) {
  const at::Tensor& map = in[kMap];
  const at::ScalarType type = map.scalar_type();
  const void* input = call.input("the map", map, type, kAnyMap, kChannelsLast);
  const int channels = int_size(map, 1);
  TORCH_CHECK(
      (type == at::kFloat || type == at::kBFloat16) && channels > 0 && channels % cpu::kMlpChannels == 0,
      kName, " cannot compute on ", channels, " channels of ", type);
  TORCH_CHECK(in[kFc1].sizes().equals({4 * channels, channels, 1, 1}) &&
                  in[kFc2].sizes().equals({channels, 4 * channels, 1, 1}) && in[kFc1].scalar_type() == type &&
                  in[kFc2].scalar_type() == type,
              kName, ": weights of the shapes ", in[kFc1].sizes(), " and ", in[kFc2].sizes(), " do not fit ",
              channels, " channels of ", type);
  const auto floats = [&](const char* what, const at::Tensor& values, int64_t size) {
    return call.input<float>(what, values.to(at::kFloat), at::kFloat, {size});
  };
  return {
      .type = call.element_type(type),
      .cells = map.size(0) * map.size(2) * map.size(3),
      .channels = channels,
      .hidden = 4 * channels,
      .input = input,
      .input_bias = floats("the input's bias", in[kInputBias], channels),
      .norm_weight = floats("the norm's weight", in[kNormWeight], channels),
      .norm_shift = floats("the norm's shift", in[kNormShift], channels),
      .epsilon = settings.epsilon,
      .fc1_bias = floats("the fc1 bias", in[kFc1Bias], 4 * channels),
      .fc2_bias = floats("the fc2 bias", in[kFc2Bias], channels),
      .scale = floats("the scale", in[kScale], channels),
      .factors = settings.factors.defined() ? floats("the factors", settings.factors, map.size(0)) : nullptr,
      .cells_per_image = map.size(2) * map.size(3)};
}

Filters filters_of(const PointwiseLayer& layer) {
  return layer.packed != nullptr ? *layer.packed : CpuConvolution{}.pack(layer.weight);
}

// Fills `before_gelu`, unless that is null.
at::Tensor run_forward(at::TensorList in, const ConvNextMlp& mlp, at::Tensor* before_gelu) {
  OpCall call(kName, at::kCPU);
  cpu::MlpJob job = job_for(call, in, {mlp.norm.epsilon, mlp.ending.factors});
  const Filters fc1 = filters_of(mlp.fc1), fc2 = filters_of(mlp.fc2);
  job.fc1 = fc1.panels();
  job.fc2 = fc2.panels();
  const at::ScalarType type = in[kMap].scalar_type();
  if (before_gelu != nullptr) *before_gelu = call.output_for(job.before_gelu, {job.cells, job.hidden}, type);
  at::Tensor output = call.output(in[kMap].sizes(), type, kChannelsLast);
  cpu::mlp_forward(job, call.input_like("the residual", in[kResidual], output), output.data_ptr());
  return output;
}

struct Mlp : torch::autograd::Function<Mlp> {
  static at::Tensor forward(AutogradContext* context, at::TensorList in, const ConvNextMlp& mlp) {
    variable_list saved = in.vec();
    // The backward pass has no use for the residual, whose place the hidden values take.
    at::Tensor output = run_forward(in, mlp, &saved[kResidual]);
    context->save_for_backward(saved);
    Saved<Settings>::put(context, {mlp.norm.epsilon, mlp.ending.factors});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list in = context->get_saved_variables();
    OpCall call(kName, at::kCPU);
    cpu::MlpJob job = job_for(call, in, Saved<Settings>::get(context));
    const Filters fc1 = CpuConvolution{}.pack_flipped(in[kFc1]);
    const Filters fc2 = CpuConvolution{}.pack_flipped(in[kFc2]);
    job.fc1 = fc1.panels();
    job.fc2 = fc2.panels();
    job.before_gelu = in[kResidual].data_ptr();

    const at::ScalarType type = in[kMap].scalar_type();
    variable_list of(kInputs + 1);  // `mlp` has none.
    cpu::MlpGradients to{};
    of[kMap] = call.output_for(to.input, in[kMap].sizes(), type, kChannelsLast);
    of[kFc1] = call.output_for(to.fc1, in[kFc1].sizes(), type, kChannelsLast);
    of[kFc2] = call.output_for(to.fc2, in[kFc2].sizes(), type, kChannelsLast);
    of[kFc1Bias] = call.output_for(to.fc1_bias, {job.hidden}, at::kFloat);
    of[kFc2Bias] = call.output_for(to.fc2_bias, {job.channels}, at::kFloat);
    of[kScale] = call.output_for(to.scale, {job.channels}, at::kFloat);
    const at::Tensor of_norm = call.output_for(to.norm, {kCellSums, job.channels}, at::kFloat);
    cpu::mlp_backward(job, call.input("a weight", in[kFc2], type, in[kFc2].sizes()),
                      call.input_like("the gradient", gradients[0], in[kMap]), to);
    for (int sum = 0; sum < kCellSums; ++sum) of[kInputBias + sum] = of_norm[sum];
    of[kResidual] = gradients[0];
    return of;
  }
};

}  // namespace

at::Tensor apply_mlp(const at::Tensor& map, const ConvNextMlp& mlp) {
  const at::Tensor& scale = mlp.ending.scale;
  const variable_list in{map,
                         mlp.input_bias,
                         mlp.norm.weight,
                         mlp.norm.shift,
                         mlp.fc1.weight,
                         mlp.fc1.bias,
                         mlp.fc2.weight,
                         mlp.fc2.bias,
                         scale.defined() ? scale : mlp.norm.weight.new_ones(mlp.norm.weight.sizes()),
                         mlp.ending.residual};
  if (at::GradMode::is_enabled() && std::ranges::any_of(in, needs_gradient))
    return Mlp::apply(at::TensorList(in), mlp);
  return run_forward(in, mlp, nullptr);
}

}  // namespace frcnn
