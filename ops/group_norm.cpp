#include "ops/group_norm.h"

#include "ops/autograd.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

constexpr const char* kName = "normalize_groups";

// What both passes share. `statistics` is [N, groups, 2].
GroupNormJob job_for(OpCall& call, const at::Tensor& map, const at::Tensor& weight,
                     const at::Tensor& statistics) {
  return {.type = call.element_type(map.scalar_type()),
          .images = int_size(map, 0),
          .cells = int_size(map, 2) * int_size(map, 3),
          .channels = int_size(map, 1),
          .groups = int_size(statistics, 1),
          .input = call.input_like("the map", map, map),
          .weight = call.input("weight", weight, statistics.scalar_type(), {map.size(1)}),
          .statistics = statistics.data_ptr()};
}

struct GroupNorm : torch::autograd::Function<GroupNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& map, const at::Tensor& weight,
                            const at::Tensor& bias, int groups, double epsilon) {
    OpCall call(kName, map.device());
    call.check("the map", map, map.scalar_type(), kAnyMap);
    TORCH_CHECK(groups > 0 && map.size(1) % groups == 0, kName, ": ", groups, " groups do not divide ",
                map.size(1), " channels");
    const at::Tensor statistics = call.output({map.size(0), groups, 2}, sum_type(map.scalar_type()));
    GroupNormJob job = job_for(call, map, weight, statistics);
    job.epsilon = epsilon;
    job.bias = call.input("bias", bias, statistics.scalar_type(), {job.channels});
    at::Tensor output = call.output_for(job.output, map.sizes(), map.scalar_type(), kChannelsLast);
    call.run(&Kernels::group_norm, job);
    context->save_for_backward({map, weight, statistics});
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& map = saved[0];
    OpCall call(kName, map.device());
    GroupNormJob job = job_for(call, map, saved[1], saved[2]);
    job.gradient = call.input_like("the gradient", gradients[0], map);
    const at::Tensor of_map = call.output_for(job.output, map.sizes(), map.scalar_type(), kChannelsLast);
    const at::Tensor by_image =
        call.output_for(job.parameter_gradients, {job.images, 2, job.channels}, saved[2].scalar_type());
    call.run(&Kernels::group_norm, job);
    const at::Tensor of_parameters = by_image.sum(0);
    return {of_map, of_parameters[0], of_parameters[1], {}, {}};
  }
};

}  // namespace

at::Tensor normalize_groups(const at::Tensor& map, int groups, const at::Tensor& weight,
                            const at::Tensor& bias, double epsilon) {
  return GroupNorm::apply(map, weight, bias, groups, epsilon);
}

}  // namespace frcnn
