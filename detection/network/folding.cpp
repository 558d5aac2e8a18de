#include "detection/network/folding.h"

#include <cmath>

namespace frcnn {

FoldedNorm fold_norm(const Layer& layer, const TensorMap& weights) {
  FoldedNorm folded{zero_tensor(DType::kF64, {layer.out_channels}),
                    zero_tensor(DType::kF64, {layer.out_channels})};
  const auto part = [&](const std::string& name) { return weights.at(name).values<float>(); };
  for (int channel = 0; channel < layer.out_channels; ++channel) {
    const auto of_norm = [&](const char* suffix) { return part(layer.norm + suffix)[channel]; };
    const double bias = layer.has_bias ? part(layer.name + ".bias")[channel] : 0;
    double scale = of_norm(".weight"), shift = scale * bias;
    if (layer.has_batch_norm()) {
      scale *= 1 / std::sqrt(of_norm(".running_var") + layer.norm_epsilon);
      shift = of_norm(".bias") - (of_norm(".running_mean") - bias) * scale;
    }
    folded.scale.values<double>()[channel] = scale;
    folded.shift.values<double>()[channel] = shift;
  }
  return folded;
}

FoldedLayer fold_layer(const Layer& layer, const TensorMap& weights) {
  const HostTensor& weight = weights.at(layer.name + ".weight");
  if (!layer.has_linear_norm())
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
