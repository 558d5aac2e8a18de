#include "ops/convnext_mlp.h"

#include "ops/autograd.h"
#include "ops/convolution/mlp.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Filters = CpuConvolution::Filters;

constexpr const char* kName = "apply_mlp";
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

// The tensors that can have a gradient. The norm's three are in the order of CellSum.
enum Input {
  kMap,
  kInputBias,
  kNormWeight,
  kNormShift,
  kWidening,
  kWideningBias,
  kNarrowing,
  kNarrowingBias,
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
  const void* input =
      call.input("the map", map, type, {kAnySize, kAnySize, kAnySize, kAnySize}, kChannelsLast);
  const auto channels = static_cast<int>(map.size(1));
  TORCH_CHECK(
      (type == at::kFloat || type == at::kBFloat16) && channels > 0 && channels % cpu::kMlpChannels == 0,
      kName, " cannot compute on ", channels, " channels of ", type);
  TORCH_CHECK(in[kWidening].sizes().equals({4 * channels, channels, 1, 1}) &&
                  in[kNarrowing].sizes().equals({channels, 4 * channels, 1, 1}) &&
                  in[kWidening].scalar_type() == type && in[kNarrowing].scalar_type() == type,
              kName, ": weights of the shapes ", in[kWidening].sizes(), " and ", in[kNarrowing].sizes(),
              " do not fit ", channels, " channels of ", type);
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
      .fc1_bias = floats("the fc1 bias", in[kWideningBias], 4 * channels),
      .fc2_bias = floats("the fc2 bias", in[kNarrowingBias], channels),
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
  if (before_gelu != nullptr) {
    *before_gelu = call.output({job.cells, job.hidden}, type);
    job.before_gelu = before_gelu->data_ptr();
  }
  at::Tensor output = call.output(in[kMap].sizes(), type, kChannelsLast);
  cpu::mlp_forward(job, call.input("the residual", in[kResidual], type, output.sizes(), kChannelsLast),
                   output.data_ptr());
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
    const Filters fc1 = CpuConvolution{}.pack_flipped(in[kWidening]);
    const Filters fc2 = CpuConvolution{}.pack_flipped(in[kNarrowing]);
    job.fc1 = fc1.panels();
    job.fc2 = fc2.panels();
    job.before_gelu = in[kResidual].data_ptr();

    const at::ScalarType type = in[kMap].scalar_type();
    variable_list of(kInputs + 1);  // `mlp` has none.
    for (const Input map : {kMap, kWidening, kNarrowing})
      of[map] = call.output(in[map].sizes(), type, kChannelsLast);
    for (const Input vector : {kWideningBias, kNarrowingBias, kScale})
      of[vector] = call.output(in[vector].sizes(), at::kFloat);
    const at::Tensor of_norm = call.output({kCellSums, job.channels}, at::kFloat);
    cpu::mlp_backward(job, call.input("a weight", in[kNarrowing], type, in[kNarrowing].sizes()),
                      call.input("the gradient", gradients[0], type, in[kMap].sizes(), kChannelsLast),
                      {.input = of[kMap].data_ptr(),
                       .fc1 = of[kWidening].data_ptr(),
                       .fc2 = of[kNarrowing].data_ptr(),
                       .norm = rows_of<float>(of_norm),
                       .fc1_bias = rows_of<float>(of[kWideningBias]),
                       .fc2_bias = rows_of<float>(of[kNarrowingBias]),
                       .scale = rows_of<float>(of[kScale])});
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
