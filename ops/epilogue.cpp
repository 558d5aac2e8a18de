#include "ops/epilogue.h"

#include "ops/op_call.h"

namespace frcnn {

EpilogueJob epilogue_job(OpCall& call, const at::Tensor& values, const Epilogue& epilogue) {
  const at::ScalarType type = values.scalar_type();
  const int64_t images = values.size(0);
  const int64_t height = values.size(2);
  EpilogueJob job{.type = call.element_type(type),
                  .rows = static_cast<int>(images * height),
                  .width = int_size(values, 3),
                  .channels = int_size(values, 1),
                  .values = values.data_ptr(),
                  .residual_shift = epilogue.upsample_residual ? 1 : 0,
                  .relu = epilogue.relu};
  TORCH_CHECK(!epilogue.upsample_residual || (height % 2 == 0 && job.width % 2 == 0),
              "apply_epilogue: a map of the shape ", values.sizes(), " is not twice another");
  if (epilogue.bias.defined()) job.bias = call.input("bias", epilogue.bias, type, {job.channels});
  if (epilogue.residual.defined()) {
    job.residual = call.input(
        "residual", epilogue.residual, type,
        {images, job.channels, height >> job.residual_shift, job.width >> job.residual_shift}, kChannelsLast);
  }
  return job;
}

at::Tensor apply_epilogue(const at::Tensor& values, const Epilogue& epilogue) {
  OpCall call("apply_epilogue", values.device());
  call.check("values", values, values.scalar_type(), kAnyMap);
  at::Tensor result = values.contiguous(kChannelsLast);
  call.run(&Kernels::epilogue, epilogue_job(call, result, epilogue));
  return result;
}

at::Tensor sum_gradients(at::TensorList parts, const at::Tensor& relu_output) {
  TORCH_CHECK(!parts.empty() && parts.size() <= kMaxGradientParts, "sum_gradients: ", parts.size(),
              " parts are not from 1 to ", kMaxGradientParts);
  const at::Tensor& first = parts.front();
  if (parts.size() == 1 && !relu_output.defined()) return first.contiguous(kChannelsLast);
  OpCall call("sum_gradients", first.device());
  GradientSumJob job{.type = call.element_type(first.scalar_type()), .size = first.numel()};
  at::Tensor sum = call.output_for(job.sum, first.sizes(), first.scalar_type(), kChannelsLast);
  for (const at::Tensor& part : parts) job.parts[job.part_count++] = call.input_like("a part", part, first);
  if (relu_output.defined()) job.relu_output = call.input_like("relu_output", relu_output, first);
  call.run(&Kernels::sum_gradients, job);
  return sum;
}

}  // namespace frcnn
