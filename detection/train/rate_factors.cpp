// AdamW moves a weight by about its rate in a step, whatever its size. Under a norm that size is arbitrary,
// and published backbones differ tenfold in it, so the same rate refines one and wrecks another.

#include "detection/train/rate_factors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "detection/io/foreign_weights.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

constexpr double kSizeForFullRate = 0.24;  // a root mean square; about that of timm's `a1` ResNets
constexpr double kLeastFactor = 0.01;
constexpr double kHeadFactor = 0.25;
constexpr std::array kMapSizes{3.0, 2.0, 1.5, 0.5};  // from the finest; about those of timm's `a1` ResNets

double root_mean_square(std::span<const float> values) {
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

struct Moments {
  double mean = 0;
  double variance = 0;
};
using Channels = std::vector<Moments>;  // empty where no norm tells them

Moments after_relu(Moments in) {
  if (in.variance == 0) return {.mean = std::max(in.mean, 0.0)};
  const double scaled = in.mean / std::sqrt(2 * in.variance);
  const double chance = std::erfc(-scaled) / 2;  // of a positive value
  const double edge = std::sqrt(in.variance / (2 * std::numbers::pi)) * std::exp(-scaled * scaled);
  const double mean = in.mean * chance + edge;
  const double square = (in.mean * in.mean + in.variance) * chance + in.mean * edge;
  return {mean, std::max(0.0, square - mean * mean)};
}

Channels after_layer(const Layer& layer, const TensorMap& weights, const Channels& residual, bool has_relu) {
  const auto means = weights.at(layer.norm + ".bias").values<float>();
  const auto deviations = weights.at(layer.norm + ".weight").values<float>();
  Channels channels = residual;
  channels.resize(means.size());
  for (size_t index = 0; index < channels.size(); ++index) {
    channels[index].mean += means[index];
    channels[index].variance += std::pow(deviations[index], 2);
    if (has_relu) channels[index] = after_relu(channels[index]);
  }
  return channels;
}

double root_mean_square(const Channels& channels) {
  double sum = 0;
  for (const Moments& channel : channels) sum += channel.mean * channel.mean + channel.variance;
  return std::sqrt(sum / static_cast<double>(channels.size()));
}

// A layer without a norm that reads a map of a backbone with batch norms: a lateral of the pyramid.
struct MapReader {
  int layer = 0;
  double map_size = 0;  // the root mean square to expect of its input
};

// In the order of their maps, from the finest. It needs no image: a batch norm's output is taken to be
// normal, with the norm's bias as its mean and its weight as its deviation.
std::vector<MapReader> estimate_map_sizes(const Network& network, const TensorMap& weights) {
  std::vector<Channels> values(1);
  std::map<int, MapReader> by_input;
  for (const Node& node : network.backbone.nodes) {
    Channels output;
    if (node.op == Op::kMaxPool) output = values[node.input];  // Neighbours in a photograph are alike.
    if (node.op == Op::kLayer) {
      const Layer& layer = network.layers[node.layer];
      if (layer.has_batch_norm()) {
        output = after_layer(layer, weights, node.residual < 0 ? Channels{} : values[node.residual],
                             node.activation == Activation::kRelu);
      } else if (layer.norm_kind == Norm::kNone && !values[node.input].empty()) {
        by_input[node.input] = {node.layer, root_mean_square(values[node.input])};
      }
    }
    values.push_back(std::move(output));
  }
  std::vector<MapReader> readers;
  readers.reserve(by_input.size());
  for (const auto& [input, reader] : by_input) readers.push_back(reader);
  return readers;
}

// Backbones differ as much in the size of their maps, and in torchvision's the coarsest drowns the others. A
// gain on a new lateral's weight and on its rate trains as the same gain on its map would.
void balance_laterals(const Network& network, StartingWeights& start, RateFactors& factors) {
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

// A group norm gives every map the size 1. Then the coarse maps drown the fine ones, and the heads learn
// slowly from their small inputs. So the norms of a new pyramid start at the sizes that it would have without
// them.
void balance_group_norms(const Network& network, StartingWeights& start, RateFactors& factors) {
  constexpr double kOutputSize = 4;
  if (!network.layers.front().has_batch_norm()) return;
  for (size_t level = 0; level < kMapSizes.size(); ++level) {
    for (const auto& [kind, size] : {std::pair{"inner", kMapSizes.at(level)}, {"layer", kOutputSize}}) {
      const std::string norm = fmt::format("backbone.fpn.{}_blocks.{}.1", kind, level);
      const auto layer = std::ranges::find(network.layers, norm, &Layer::norm);
      if (layer == network.layers.end() || layer->norm_kind != Norm::kGroup ||
          start.pretrained.contains(norm + ".weight"))
        continue;
      std::ranges::fill(start.tensors.at(norm + ".weight").values<float>(), static_cast<float>(size));
      factors[norm + ".weight"] = factors[norm + ".bias"] = size;
    }
  }
}

}  // namespace

RateFactors suit_to_pretrained(const Network& network, StartingWeights& start, const TrainOptions& options) {
  const bool is_given = options.pretrained_lr_factor != kAuto;
  const bool is_auto = !is_given && options.optimizer != OptimizerKind::kSgd;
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
    const double factor = is_given ? options.pretrained_lr_factor : is_auto ? automatic : 1;
    factors[spec.name] = factor * (is_backbone_tensor(spec.name) ? options.backbone_lr_factor : 1);
  }
  if (!is_auto || start.pretrained.empty()) return factors;
  balance_laterals(network, start, factors);
  balance_group_norms(network, start, factors);
  return factors;
}

}  // namespace frcnn
