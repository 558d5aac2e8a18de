#include <ATen/ops/constant_pad_nd.h>

#include "detection/model/plans/plan.h"
#include "ops/maps.h"

namespace frcnn {
namespace {

// A convolution of the image (3 channels, 7 x 7, stride 2) is equal to one on `space_to_depth` (16 channels,
// 4 x 4, stride 1, no padding), which tensor cores can run. It gives no gradient by the image.
class BlockedStem : public ConvolutionPlan {
 public:
  BlockedStem(const Layer& layer, PlanContext context) : ConvolutionPlan(layer, context) {
    std::erase_if(context.kinds, [](const PlanKind* kind) { return kind->path == FastPath::kBlockedStem; });
    on_pixels_ = plan_convolution(layer, context);
    on_blocks_ =
        plan_convolution({.in_channels = 16, .out_channels = layer.out_channels, .kernel = 4}, context);
  }

  void keep(const at::Tensor& weight) override { kept_ = blocked(weight); }

  Tensors apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                int uses) const override {
    try {
      if (!failed_.has(FastPath::kBlockedStem))
        return on_blocks_->apply(space_to_depth(input), kept_.defined() ? kept_ : blocked(weight), epilogue,
                                 uses);
    } catch (const std::exception& error) {
      failed_.give_up_or_rethrow(FastPath::kBlockedStem, error, input.is_cuda());
    }
    return on_pixels_->apply(input, weight, epilogue, uses);
  }

 private:
  // With a row and a column of zeros before it, the kernel covers the blocks from 2 before a cell to 1 after.
  static at::Tensor blocked(const at::Tensor& weight) {
    const at::Tensor halves =
        at::constant_pad_nd(weight, {1, 0, 1, 0}).unflatten(3, {-1, 2}).unflatten(2, {-1, 2});
    return at::constant_pad_nd(halves.permute({0, 2, 4, 3, 5, 1}).flatten(3), {0, 4})
        .contiguous()
        .permute({0, 3, 1, 2});
  }

  Plan on_pixels_;
  Plan on_blocks_;
  at::Tensor kept_;
};

}  // namespace

const PlanKind kBlockedStem{"blocked stem", FastPath::kBlockedStem, make_plan<BlockedStem>,
                            [](const Layer& layer, const Placement&) {
                              return layer.in_channels == 3 && layer.groups == 1 && layer.kernel == 7 &&
                                     layer.stride == 2 && layer.padding == 3;
                            },
                            [](const Layer&, const Placement& placement) {
                              return placement.device.is_cuda() &&
                                     c10::elementSize(placement.compute_type) == 2;
                            }};

}  // namespace frcnn
