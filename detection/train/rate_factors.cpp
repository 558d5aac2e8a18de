// AdamW moves a weight by about its rate in a step, whatever its size. Under a norm that size is arbitrary,
// and published backbones differ tenfold in it, so the same rate refines one and wrecks another.

#include "detection/train/rate_factors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "detection/io/foreign_weights.h"
#include "detection/network/map_sizes.h"

namespace frcnn {
namespace {

constexpr double kSizeForFullRate = 0.24;  // a root mean square; about that of timm's `a1` ResNets
constexpr double kLeastFactor = 0.01;
constexpr double kHeadFactor = 0.25;

double root_mean_square(std::span<const float> values) {
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

// Backbones differ as much in the size of their maps, and in torchvision's the coarsest drowns the others. A
// gain on a new lateral's weight and on its rate trains as the same gain on its map would.
void balance_laterals(const Network& network, StartingWeights& start, RateFactors& factors) {
  constexpr std::array kMapSizes{3.0, 2.0, 1.5, 0.5};  // from the finest; about those of timm's `a1` ResNets
  constexpr double kMostDoublings = 4;
  const std::vector<MapReader> laterals = estimate_map_sizes(network, start.tensors);
  for (size_t level = 0; level < laterals.size(); ++level) {
    const std::string name = network.layers[laterals[level].layer].name + ".weight";
    if (start.pretrained.contains(name)) continue;
    const double doublings = std::round(std::log2(kMapSizes.at(level) / laterals[level].map_size));
    const double gain = factors[name] = std::exp2(std::clamp(doublings, -kMostDoublings, kMostDoublings));
    for (float& value : start.tensors.at(name).values<float>()) value *= static_cast<float>(gain);
  }
}

}  // namespace

RateFactors suit_to_pretrained(const Network& network, StartingWeights& start, const TrainOptions& options) {
  const bool is_auto = options.pretrained_lr_factor == kAuto;
  if (is_auto && options.optimizer == OptimizerKind::kSgd) return {};
  RateFactors factors;
  double automatic = 1;  // Biases and norms go with the weight before them.
  for (const TensorSpec& spec : list_tensors(network)) {
    if (!start.pretrained.contains(spec.name)) continue;
    if (!is_backbone_tensor(spec.name)) {
      automatic = kHeadFactor;
    } else if (spec.role == TensorRole::kWeight) {
      automatic = std::clamp(root_mean_square(start.tensors.at(spec.name).values<float>()) / kSizeForFullRate,
                             kLeastFactor, 1.0);
    }
    factors[spec.name] = is_auto ? automatic : options.pretrained_lr_factor;
  }
  if (is_auto && !start.pretrained.empty()) balance_laterals(network, start, factors);
  return factors;
}

}  // namespace frcnn
