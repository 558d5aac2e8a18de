#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/files/digest.h"
#include "detection/network/tensors.h"
#include "ops/random.h"

namespace frcnn {
namespace {

void fill_normal(std::span<float> values, double deviation, RandomStream& random) {
  for (size_t i = 0; i < values.size(); i += 2) {
    const auto radius = static_cast<float>(deviation * std::sqrt(-2 * std::log(1 - random.uniform())));
    const auto angle = static_cast<float>(random.uniform(0, 2 * std::numbers::pi));
    values[i] = radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] = radius * std::sin(angle);
  }
}

void fill_weight(std::span<float> values, const Layer& layer, RandomStream random) {
  const double taps = layer.kernel * layer.kernel;
  if (layer.init == Init::kXavierUniform) {
    const double bound = std::sqrt(3.0 * layer.groups / (layer.in_channels * taps));
    for (float& value : values) value = static_cast<float>(random.uniform(-bound, bound));
  } else if (layer.init == Init::kHeNormal) {
    fill_normal(values, std::sqrt(2 / (layer.out_channels * taps)), random);
  } else {
    fill_normal(values, layer.init == Init::kNormal01 ? 0.01 : 0.001, random);
  }
  if (!layer.transposed || layer.kernel != 2) return;
  // It starts as a pointwise layer and a plain upsampling, which has no checkerboard (Aitken et al., 2017).
  for (size_t first = 0; first < values.size(); first += 4) std::fill_n(&values[first], 4, 2 * values[first]);
}

float norm_weight(const Layer& layer) {
  if (!layer.ends_residual) return 1;
  if (layer.norm_kind == Norm::kScale) return 1e-6F;
  return layer.norm_kind == Norm::kFrozen ? 0.1F : 0;  // A frozen zero would switch the block off for good.
}

}  // namespace

TensorMap initial_weights(const Network& network, TensorMap pretrained, uint64_t seed) {
  TensorMap weights = std::move(pretrained);
  const uint64_t key = random_bits(~seed, 0);
  for (const TensorSpec& spec : list_tensors(network)) {
    if (weights.contains(spec.name)) continue;
    const Layer& layer = network.layers[spec.layer];
    const std::span values = (weights[spec.name] = zero_tensor(DType::kF32, spec.shape)).values<float>();
    if (spec.role == TensorRole::kWeight)
      fill_weight(values, layer, RandomStream(random_bits(key, Digest().add_text(layer.name).value())));
    // Padding is zero. Without a bias it would reach the LayerNorm so, whose slope is a thousand there.
    if (spec.role == TensorRole::kBias && layer.norm_kind == Norm::kLayer && layer.groups == 1) {
      RandomStream random(random_bits(key, Digest().add_text(spec.name).value()));
      for (float& value : values) value = static_cast<float>(random.uniform(-0.5, 0.5));
    }
    if (spec.role == TensorRole::kNormWeight) std::ranges::fill(values, norm_weight(layer));
    if (spec.role == TensorRole::kRunningVariance) std::ranges::fill(values, 1.0F);
  }
  return weights;
}

}  // namespace frcnn
