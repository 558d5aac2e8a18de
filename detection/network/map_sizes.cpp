#include "detection/network/map_sizes.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace frcnn {
namespace {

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

}  // namespace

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

}  // namespace frcnn
