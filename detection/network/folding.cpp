#include "detection/network/folding.h"

#include <cmath>

namespace frcnn {

FoldedNorm fold_norm(const Layer& layer, const TensorMap& weights) {
  FoldedNorm folded{zero_tensor(DType::kF64, {layer.out_channels}),
                    zero_tensor(DType::kF64, {layer.out_channels})};
  const auto part = [&](const char* suffix) { return weights.at(layer.norm + suffix).values<float>(); };
  const std::span gain = part(".weight"), offset = part(".bias"), mean = part(".running_mean"),
                  variance = part(".running_var");
  for (int channel = 0; channel < layer.out_channels; ++channel) {
    const double bias = layer.has_bias ? weights.at(layer.name + ".bias").values<float>()[channel] : 0;
    const double scale = gain[channel] * (1 / std::sqrt(variance[channel] + layer.norm_epsilon));
    folded.scale.values<double>()[channel] = scale;
    folded.shift.values<double>()[channel] = offset[channel] - (mean[channel] - bias) * scale;
  }
  return folded;
}

FoldedLayer fold_layer(const Layer& layer, const TensorMap& weights) {
  const HostTensor& weight = weights.at(layer.name + ".weight");
  if (!layer.has_batch_norm())
    return {weight, layer.has_bias ? std::optional(weights.at(layer.name + ".bias")) : std::nullopt};
  const FoldedNorm norm = fold_norm(layer, weights);
  HostTensor scaled = zero_tensor(DType::kF64, weight.shape);
  const float* from = weight.values<float>().data();
  double* to = scaled.values<double>().data();
  for (const double scale : norm.scale.values<double>()) {
    for (size_t left = weight.values<float>().size() / layer.out_channels; left > 0; --left)
      *to++ = *from++ * scale;
  }
  return {std::move(scaled), norm.shift};
}

}  // namespace frcnn
