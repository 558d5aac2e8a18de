#include "ops/update.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

// A buffer is changed in place, so a copy cannot stand in for it.
void* buffer(const OpCall& call, const char* what, const at::Tensor& tensor, at::ScalarType type,
             int64_t size) {
  call.check(what, tensor, type, {size});
  TORCH_CHECK(tensor.is_contiguous(), "the flat buffer ", what, " is not contiguous");
  TORCH_CHECK(tensor.storage_offset() % 4 == 0 || tensor.is_cpu(), "the flat buffer ", what,
              " is not aligned");
  return tensor.data_ptr();
}

UpdateJob folding_job(OpCall& call, const FlatParameters& parameters) {
  const int64_t size = parameters.weights.numel();
  TORCH_CHECK(size % kParameterBlock == 0, "the flat buffers' size ", size, " is no multiple of ",
              kParameterBlock);
  UpdateJob job{};
  job.master_is_double = call.element_type(parameters.weights.scalar_type()) == ElementType::kFloat64;
  const at::ScalarType master = job.master_is_double ? at::kDouble : at::kFloat;
  job.compute_type = call.element_type(parameters.compute.scalar_type());
  job.blocks = size / kParameterBlock;
  job.weights = buffer(call, "weights", parameters.weights, master, size);
  job.compute = buffer(call, "compute", parameters.compute, parameters.compute.scalar_type(), size);
  job.scales = call.input("scales", parameters.scales, master, {kAnySize});
  job.segments =
      call.input<ParameterSegment>("segments", parameters.segments, at::kLong, {kAnySize, kSegmentFields});
  job.segment_of_block =
      call.input<int>("segment_of_block", parameters.segment_of_block, at::kInt, {job.blocks});
  return job;
}

}  // namespace

void fold_parameters(const FlatParameters& parameters) {
  OpCall call("fold_parameters", parameters.weights.device());
  call.run(&Kernels::fold, folding_job(call, parameters));
}

void store_gradients(at::TensorList gradients, at::TensorList targets, bool adds) {
  TORCH_CHECK(!targets.empty() && gradients.size() == targets.size(), "store_gradients: ", gradients.size(),
              " gradients have ", targets.size(), " targets");
  OpCall call("store_gradients", targets[0].device());
  GradientStoreJob job{.adds = adds};
  for (size_t index = 0; index < targets.size(); ++index) {
    const at::Tensor& target = targets[index];
    const at::ScalarType type = gradients[index].scalar_type();
    const auto format = target.dim() == 4 ? kChannelsLast : at::MemoryFormat::Contiguous;
    call.check("a target", target, sum_type(type), target.sizes());
    TORCH_CHECK(target.is_contiguous(format), "store_gradients: a target is not dense");
    job.parts[job.part_count++] = {call.input("a gradient", gradients[index], type, target.sizes(), format),
                                   target.data_ptr(), target.numel(), call.element_type(type)};
    if (job.part_count < GradientStoreJob::kMaxParts && index + 1 < targets.size()) continue;
    call.run(&Kernels::store_gradients, job);
    job.part_count = 0;
  }
}

void update_parameters(const FlatParameters& parameters, const UpdateRule& rule) {
  OpCall call("update_parameters", parameters.weights.device());
  UpdateJob job = folding_job(call, parameters);
  const auto like_weights = [&](const char* what, const at::Tensor& tensor) {
    return buffer(call, what, tensor, parameters.weights.scalar_type(), parameters.weights.numel());
  };
  job.gradients = like_weights("gradients", parameters.gradients);
  job.first_moment = like_weights("first_moment", parameters.first_moment);
  if (rule.kind != OptimizerKind::kSgd)
    job.second_moment = like_weights("second_moment", parameters.second_moment);
  if (parameters.average.defined()) job.average = like_weights("average", parameters.average);
  job.scalars =
      static_cast<double*>(buffer(call, "scalars", parameters.scalars, at::kDouble, kUpdateScalarCount));
  job.rule = rule;
  call.run(&Kernels::update, job);
}

}  // namespace frcnn
