#include "ops/convnext.h"

#include "ops/autograd.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

using OptionalTensor = std::optional<at::Tensor>;

struct Pass {
  const char* name;
  Kernel<CellJob> Kernels::* kernel;
  int sums;  // of CellSum
  double epsilon = 0;
  at::Tensor factors;
};

// What both directions share.
CellJob job_for(OpCall& call, const Pass& pass, const at::Tensor& map, const at::Tensor& bias,
                const at::Tensor& weight) {
  const at::ScalarType type = map.scalar_type();
  CellJob job{.type = call.element_type(type), .epsilon = pass.epsilon};
  job.input = call.input("the map", map, type, kAnyMap, kChannelsLast);
  job.channels = int_size(map, 1);
  call.check_range("the number of channels", job.channels, 1, HUGE_VAL);
  job.cells_per_image = map.size(2) * map.size(3);
  job.cells = map.size(0) * job.cells_per_image;
  if (bias.defined()) job.bias = call.input("the bias", bias, type, {job.channels});
  if (pass.sums > kOfWeight) job.weight = call.input("the weight", weight, sum_type(type), {job.channels});
  if (pass.factors.defined())
    job.factors = call.input("the factors", pass.factors, sum_type(type), {map.size(0)});
  return job;
}

struct OverCells : torch::autograd::Function<OverCells> {
  // The parameters are in the order of CellSum.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& map, const OptionalTensor& bias,
                            const OptionalTensor& weight, const OptionalTensor& shift,
                            const OptionalTensor& residual, const Pass& pass) {
    const at::ScalarType type = map.scalar_type();
    OpCall call(pass.name, map.device());
    const variable_list saved{map, bias.value_or(at::Tensor()), weight.value_or(at::Tensor())};
    CellJob job = job_for(call, pass, map, saved[1], saved[2]);
    if (shift) job.shift = call.input("the shift", *shift, sum_type(type), {job.channels});
    if (residual) job.residual = call.input_like("the residual", *residual, map);
    at::Tensor output = call.output_for(job.output, map.sizes(), type, kChannelsLast);
    call.run(pass.kernel, job);
    context->save_for_backward(saved);
    Saved<Pass>::put(context, pass);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const Pass& pass = Saved<Pass>::get(context);
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& map = saved[0];
    const at::ScalarType type = map.scalar_type();
    OpCall call(pass.name, map.device());
    CellJob job = job_for(call, pass, map, saved[1], saved[2]);
    job.gradient = call.input_like("the gradient", gradients[0], map);
    variable_list results(6);
    results[0] = call.output_for(job.output, map.sizes(), type, kChannelsLast);
    for (int sum = 0; sum < pass.sums; ++sum)
      results[1 + sum] =
          call.output_for(job.sums[sum], {job.channels}, sum == kOfBias ? type : sum_type(type));
    call.run(pass.kernel, job);
    if (job.bias == nullptr) results[1 + kOfBias].reset();
    if (pass.kernel == &Kernels::layer_scale) results[4] = gradients[0];
    return results;
  }
};

}  // namespace

at::Tensor apply_layer_norm(const at::Tensor& map, const at::Tensor& bias, const LayerNorm& norm) {
  return OverCells::apply(map, if_defined(bias), OptionalTensor(norm.weight), OptionalTensor(norm.shift),
                          OptionalTensor(), Pass{"apply_layer_norm", &Kernels::layer_norm, 3, norm.epsilon});
}

at::Tensor apply_gelu(const at::Tensor& map, const at::Tensor& bias) {
  return OverCells::apply(map, if_defined(bias), OptionalTensor(), OptionalTensor(), OptionalTensor(),
                          Pass{"apply_gelu", &Kernels::gelu, 1});
}

at::Tensor apply_layer_scale(const at::Tensor& map, const at::Tensor& bias, const ScaledResidual& ending) {
  return OverCells::apply(map, if_defined(bias), OptionalTensor(ending.scale), OptionalTensor(),
                          OptionalTensor(ending.residual),
                          Pass{"apply_layer_scale", &Kernels::layer_scale, 2, 0, ending.factors});
}

}  // namespace frcnn
