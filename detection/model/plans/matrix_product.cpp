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

}  // namespace

const PlanKind kMatrixProduct{"linear layers", std::nullopt, make_plan<MatrixProduct>,
                              [](const Layer& layer, const Placement&) { return layer.linear; }};

}  // namespace frcnn
