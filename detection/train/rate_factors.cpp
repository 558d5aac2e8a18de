// AdamW moves a weight by about its rate in a step, whatever its size. Under a norm that size is arbitrary,
// and published backbones differ tenfold in it, so the same rate refines one and wrecks another.

#include "detection/train/rate_factors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "detection/io/foreign_weights.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

constexpr double kSizeForFullRate = 0.24;  // a root mean square; about that of timm's `a1` ResNets
constexpr double kLeastFactor = 0.01;
constexpr double kHeadFactor = 0.25;

double root_mean_square(std::span<const float> values) {
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

}  // namespace

RateFactors pretrained_rate_factors(const Network& network, const StartingWeights& start,
                                    const TrainOptions& options) {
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
  return factors;
}

}  // namespace frcnn
