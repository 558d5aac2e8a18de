#include "ops/epilogue.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

}  // namespace

EpilogueJob epilogue_job(OpCall& call, const at::Tensor& values, const Epilogue& epilogue) {
  const at::ScalarType type = values.scalar_type();
  const int64_t images = values.size(0);
  const int64_t height = values.size(2);
  EpilogueJob job{.type = call.element_type(type),
                  .rows = static_cast<int>(images * height),
                  .width = static_cast<int>(values.size(3)),
                  .channels = static_cast<int>(values.size(1)),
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
  call.check("values", values, values.scalar_type(), {kAnySize, kAnySize, kAnySize, kAnySize});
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
  const auto like_first = [&](const char* what, const at::Tensor& tensor) {
    return call.input(what, tensor, first.scalar_type(), first.sizes(), kChannelsLast);
  };
  at::Tensor sum = call.output(first.sizes(), first.scalar_type(), kChannelsLast);
  GradientSumJob job{
      .type = call.element_type(first.scalar_type()), .size = sum.numel(), .sum = sum.data_ptr()};
  for (const at::Tensor& part : parts) job.parts[job.part_count++] = like_first("a part", part);
  if (relu_output.defined()) job.relu_output = like_first("relu_output", relu_output);
  call.run(&Kernels::sum_gradients, job);
  return sum;
}

}  // namespace frcnn
