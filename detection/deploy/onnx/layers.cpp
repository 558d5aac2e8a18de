#include "detection/deploy/onnx/layers.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"

namespace frcnn {
namespace {

using Ints = OnnxGraph::Ints;

constexpr float kLargestHalf = 65504;

// To nearest, ties to even. `value` is within kLargestHalf.
uint16_t to_half(float value) {
  const float magnitude = std::abs(value);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  // The significand's leading one lands in the exponent's field, as does a carry from rounding.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + significand);
}

// Scales `weight` in place, and returns the bias.
HostTensor fold_batch_norm(HostTensor& weight, const TensorMap& tensors, const std::string& norm,
                           double epsilon) {
  const auto gain = tensors.at(norm + ".weight").values<float>();
  const auto mean = tensors.at(norm + ".running_mean").values<float>();
  const auto variance = tensors.at(norm + ".running_var").values<float>();
  HostTensor bias = tensors.at(norm + ".bias");
  const size_t row = weight.values<float>().size() / gain.size();
  for (size_t channel = 0; channel < gain.size(); ++channel) {
    const double scale = gain[channel] / std::sqrt(variance[channel] + epsilon);
    for (float& value : weight.values<float>().subspan(channel * row, row))
      value = static_cast<float>(value * scale);
    bias.values<float>()[channel] = static_cast<float>(bias.values<float>()[channel] - mean[channel] * scale);
  }
  return bias;
}

OnnxGraph::Attributes window(int kernel, int stride, const OnnxGraph::Attributes& others = {}) {
  OnnxGraph::Attributes all{{"kernel_shape", Ints(2, kernel)},
                            {"strides", Ints(2, stride)},
                            {"pads", Ints(4, kernel / 2)},
                            {"dilations", Ints(2, 1)}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

// Constant scales let ONNX Runtime keep its blocked layout through the whole pyramid.
OnnxValue enlarge(OnnxGraph& graph, const OnnxValue& map) {
  return graph.op(
      "Resize", {map, "", graph.floats({1, 1, 2, 2}, {4})},
      {{"mode", "nearest"}, {"nearest_mode", "floor"}, {"coordinate_transformation_mode", "asymmetric"}});
}

}  // namespace

OnnxLayers::OnnxLayers(OnnxGraph& graph, const Model& model, bool fp16_weights)
    : graph_(graph),
      weights_(model.weights),
      network_(describe_network(model.config.model, static_cast<int>(model.classes.size()))),
      fp16_weights_(fp16_weights) {}

std::vector<OnnxValue> OnnxLayers::apply(const Graph& part, const OnnxValue& input) {
  std::vector<OnnxValue> values{input};
  for (const Node& node : part.nodes) values.push_back(apply(node, values));
  std::vector<OnnxValue> outputs;
  outputs.reserve(part.outputs.size());
  for (const int index : part.outputs) outputs.push_back(values.at(index));
  return outputs;
}

// No `default`, so that a new Op does not compile without a warning here.
OnnxValue OnnxLayers::apply(const Node& node, const std::vector<OnnxValue>& values) {
  const OnnxValue& input = values.at(node.input);
  switch (node.op) {
    case Op::kLayer: {
      OnnxValue result = apply(network_.layers.at(node.layer), input);
      if (node.other >= 0) {
        const OnnxValue& other = values.at(node.other);
        result = graph_.op("Add", {result, node.enlarges_other ? enlarge(graph_, other) : other});
      }
      return node.relu ? graph_.op("Relu", {result}) : result;
    }
    case Op::kMaxPool:
      return graph_.op("MaxPool", {input}, window(3, 2));
    case Op::kSubsample:
      return graph_.op("MaxPool", {input}, window(1, 2));
    case Op::kAveragePool:
      return graph_.op("GlobalAveragePool", {input});
    case Op::kRepeat:
      return graph_.op("Tile", {input, graph_.ints({1, node.copies})});
  }
  throw RunError("the network has an operation that the ONNX writer does not know");
}

OnnxValue OnnxLayers::apply(const Layer& layer, const OnnxValue& input) {
  std::vector<OnnxValue> inputs = parameters(layer);
  OnnxValue result;
  if (layer.linear) {
    inputs.insert(inputs.begin(), graph_.op("Flatten", {input}, {{"axis", 1}}));
    result = graph_.op("Gemm", inputs, {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 1}});
  } else {
    inputs.insert(inputs.begin(), input);
    result = graph_.op("Conv", inputs, window(layer.kernel, layer.stride, {{"group", layer.groups}}));
  }
  return layer.norm_kind == Norm::kGroup ? group_norm(layer, result) : result;
}

// Opset 17 has no GroupNormalization, so each group passes as one channel of an instance norm.
OnnxValue OnnxLayers::group_norm(const Layer& layer, const OnnxValue& input) {
  const int groups = norm_groups(layer.out_channels);
  const OnnxValue normalised = graph_.op(
      "InstanceNormalization",
      {graph_.reshape(input, {0, groups, -1}), graph_.floats(std::vector<float>(groups, 1), {groups}),
       graph_.floats(std::vector<float>(groups, 0), {groups})},
      {{"epsilon", static_cast<float>(network_.norm_epsilon)}});
  const auto per_channel = [&](const char* suffix) {
    HostTensor tensor = weights_.at(layer.norm + suffix);
    tensor.shape = {1, layer.out_channels, 1, 1};
    return graph_.constant(tensor, layer.norm + suffix);
  };
  const OnnxValue restored = graph_.op("Reshape", {normalised, graph_.op("Shape", {input})});
  return graph_.op("Add", {graph_.op("Mul", {restored, per_channel(".weight")}), per_channel(".bias")});
}

const std::vector<OnnxValue>& OnnxLayers::parameters(const Layer& layer) {
  std::vector<OnnxValue>& stored = stored_[layer.name];
  if (!stored.empty()) return stored;
  HostTensor weight = weights_.at(layer.name + ".weight");
  std::optional<HostTensor> bias;
  if (layer.norm.empty()) {
    bias = weights_.at(layer.name + ".bias");
  } else if (layer.norm_kind != Norm::kGroup) {
    bias = fold_batch_norm(weight, weights_, layer.norm, network_.norm_epsilon);
  }
  stored.push_back(store_weight(weight, layer.name + ".weight"));
  if (bias) stored.push_back(graph_.constant(*bias, layer.name + ".bias"));
  return stored;
}

// A weight that half precision cannot hold stays in float32.
OnnxValue OnnxLayers::store_weight(const HostTensor& weight, const std::string& name) {
  const auto fits = [](float value) { return std::abs(value) <= kLargestHalf; };
  if (!fp16_weights_ || !std::ranges::all_of(weight.values<float>(), fits))
    return graph_.constant(weight, name);
  HostTensor halves = zero_tensor(DType::kF16, weight.shape);
  std::ranges::transform(weight.values<float>(), halves.values<uint16_t>().begin(), to_half);
  return graph_.cast(graph_.constant(halves, name), DType::kF32);
}

}  // namespace frcnn
