#include <ATen/ops/addcmul.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/var_mean.h>
#include <torch/csrc/autograd/custom_function.h>

#include "detection/model/layer_weights.h"
#include "ops/group_norm.h"

namespace frcnn {
namespace {

constexpr double kBatchNormMomentum = 0.1;

at::Tensor per_channel(const at::Tensor& values) { return values.view({1, -1, 1, 1}); }

// On the CPU, LibTorch adds up a channels-last map's statistics one value after another in float32, which
// costs two digits. `mean` adds in a tree.
struct PreciseBatchNorm : torch::autograd::Function<PreciseBatchNorm> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& bias, const LayerWeights& running,
                            double epsilon) {
    const at::Tensor mean = input.mean({0, 2, 3});
    const at::Tensor variance = input.sub(per_channel(mean)).square_().mean({0, 2, 3});
    const int64_t count = input.numel() / input.size(1);
    running.running_mean.lerp_(mean, kBatchNormMomentum);
    running.running_variance.lerp_(variance.mul(count).div(std::max<int64_t>(count - 1, 1)),
                                   kBatchNormMomentum);
    context->save_for_backward({input, weight, mean, variance.add(epsilon).rsqrt()});
    return at::batch_norm(input, weight, bias, mean, variance, /*training=*/false, 0, epsilon, false);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    const auto [input, weight, bias] = at::native_batch_norm_backward(
        gradients[0], saved[0], saved[1], {}, {}, saved[2], saved[3], /*train=*/true, 0, {true, true, true});
    return {input, weight, bias, {}, {}};
  }
};

// Selecting the real rows would give a shape that changes. So the others are zeroed, and the statistics of
// all rows are corrected for those zeros.
at::Tensor batch_norm_of_real_rows(const at::Tensor& input, const LayerWeights& weights, double epsilon,
                                   const at::Tensor& real_rows) {
  const at::Tensor is_real = real_rows.to(weights.norm_weight.scalar_type());
  const at::Tensor values = input.mul(is_real.view({-1, 1, 1, 1}));
  const auto [padded_variance, padded_mean] = at::var_mean(values, {0, 2, 3}, /*unbiased=*/false);
  const at::Tensor rows = is_real.sum().clamp_min(1);
  const at::Tensor real_share = rows.div(input.size(0));
  const at::Tensor mean = padded_mean.div(real_share);
  const at::Tensor variance =
      padded_variance.div(real_share).add(mean.square().mul(real_share.sub(1))).clamp_min(0);

  const at::Tensor count = rows.mul(input.size(2) * input.size(3));
  weights.running_mean.lerp_(mean.detach(), kBatchNormMomentum);
  weights.running_variance.lerp_(variance.detach().mul(count.div(count.sub(1).clamp_min(1))),
                                 kBatchNormMomentum);

  const at::Tensor scale = weights.norm_weight.mul(variance.add(epsilon).rsqrt());
  const at::Tensor shift = weights.norm_bias.sub(mean.mul(scale));
  return at::addcmul(per_channel(shift), values, per_channel(scale))
      .to(input.scalar_type())
      .contiguous(at::MemoryFormat::ChannelsLast);
}

}  // namespace

at::Tensor apply_live_norm(const at::Tensor& input, const Layer& layer, const LayerWeights& weights,
                           const at::Tensor& real_rows) {
  const double epsilon = layer.norm_epsilon;
  const at::ScalarType type = input.scalar_type();
  if (layer.norm_kind == Norm::kScale) return input.mul(per_channel(weights.norm_weight.to(type)));
  if (layer.norm_kind == Norm::kLayer) {
    return at::layer_norm(input.permute({0, 2, 3, 1}), {layer.out_channels}, weights.norm_weight.to(type),
                          weights.norm_bias.to(type), epsilon)
        .permute({0, 3, 1, 2});
  }
  if (layer.norm_kind == Norm::kGroup) {
    const int groups = layer.norm_groups();
    // LibTorch's own is channels-last on the CPU alone.
    if (input.is_cuda())
      return normalize_groups(input, groups, weights.norm_weight, weights.norm_bias, epsilon);
    return at::group_norm(input, groups, weights.norm_weight.to(type), weights.norm_bias.to(type), epsilon)
        .contiguous(at::MemoryFormat::ChannelsLast);
  }
  if (real_rows.defined()) return batch_norm_of_real_rows(input, weights, epsilon, real_rows);
  if (input.is_cpu() && input.element_size() > 2) {
    return PreciseBatchNorm::apply(input, weights.norm_weight, weights.norm_bias, weights, epsilon);
  }
  return at::batch_norm(input, weights.norm_weight, weights.norm_bias, weights.running_mean,
                        weights.running_variance, /*training=*/true, kBatchNormMomentum, epsilon,
                        /*cudnn_enabled=*/true);
}

}  // namespace frcnn
