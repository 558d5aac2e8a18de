// The plans that hand LibTorch a layer in another shape.

#include <ATen/ops/linear.h>

#include "detection/model/plans/plan.h"

namespace frcnn {
namespace {

struct MatrixProduct : ConvolutionPlan {
  using ConvolutionPlan::ConvolutionPlan;

  Tensors apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                int /*uses*/) const override {
    const at::Tensor rows = at::linear(as_rows(input), as_rows(weight), epilogue.bias);
    if (epilogue.residual.defined()) rows.add_(as_rows(epilogue.residual));
    return {as_cells(epilogue.relu ? rows.relu_() : rows)};
  }
};

// A strided 1 x 1 convolution as an unstrided one on the cells that it reads. Where the channels do not fill
// its vectors, oneDNN's own backward pass writes past the end of its workspace.
struct Subsampled : ConvolutionPlan {
  Subsampled(const Layer& layer, const PlanContext& context)
      : ConvolutionPlan(layer, context), step(std::exchange(layer_.stride, 1)) {}

  Tensors apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                int uses) const override {
    const at::Tensor cells = input.slice(2, 0, {}, step).slice(3, 0, {}, step);
    return ConvolutionPlan::apply(cells.contiguous(at::MemoryFormat::ChannelsLast), weight, epilogue, uses);
  }

  int step;
};

}  // namespace

const PlanKind kMatrixProduct{"linear layers", std::nullopt, make_plan<MatrixProduct>,
                              [](const Layer& layer, const Placement&) { return layer.linear; }};

const PlanKind kSubsampled{"subsampled projections", std::nullopt, make_plan<Subsampled>,
                           [](const Layer& layer, const Placement&) {
                             return layer.kernel == 1 && layer.stride > 1 && layer.padding == 0;
                           },
                           [](const Layer& layer, const Placement& placement) {
                             return placement.device.is_cpu() && layer.in_channels / layer.groups % 16 != 0;
                           }};

}  // namespace frcnn
