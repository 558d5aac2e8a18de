#include <ATen/Context.h>
#include <ATen/ops/cudnn_convolution_add_relu.h>
#include <ATen/ops/cudnn_convolution_relu.h>

#include <atomic>

#include "detection/model/plans/plan.h"

namespace frcnn {
namespace {

// The convolution, its bias, a residual and the ReLU in one call of cuDNN.
class CudnnFused : public ConvolutionPlan {
 public:
  using ConvolutionPlan::ConvolutionPlan;

  bool has_served() const override { return has_served_; }

  at::Tensor forward(const at::Tensor& input, const at::Tensor& weight,
                     const Epilogue& epilogue) const override {
    // LibTorch's fused calls ignore the request for repeatable results.
    if (epilogue.relu && epilogue.bias.defined() && !epilogue.upsample_residual &&
        !at::globalContext().deterministicCuDNN() && !failed_.has(FastPath::kFusedConvolutions)) {
      const std::array<int64_t, 2> stride{layer_.stride, layer_.stride},
          padding{layer_.padding, layer_.padding};
      has_served_ = true;
      try {
        return epilogue.residual.defined()
                   ? at::cudnn_convolution_add_relu(input, weight, epilogue.residual, 1, epilogue.bias,
                                                    stride, padding, {1, 1}, layer_.groups)
                   : at::cudnn_convolution_relu(input, weight, epilogue.bias, stride, padding, {1, 1},
                                                layer_.groups);
      } catch (const std::exception& error) {
        failed_.give_up_or_rethrow(FastPath::kFusedConvolutions, error, input.is_cuda());
      }
    }
    return ConvolutionPlan::forward(input, weight, epilogue);
  }

 private:
  mutable std::atomic<bool> has_served_ = false;
};

}  // namespace

const PlanKind kCudnnFused{
    "fused convolutions", FastPath::kFusedConvolutions, make_plan<CudnnFused>,
    [](const Layer&, const Placement& placement) { return placement.device.is_cuda(); }};

}  // namespace frcnn
