#include "detection/deploy/onnx/layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/error.h"
#include "ops/elements.h"

namespace frcnn {
namespace {

constexpr float kLargestHalf = 65504;

OnnxAttributes window(int kernel, int stride, int padding, const OnnxAttributes& others = {}) {
  OnnxAttributes all{{"kernel_shape", Ints(2, kernel)},
                     {"strides", Ints(2, stride)},
                     {"pads", Ints(4, padding)},
                     {"dilations", Ints(2, 1)}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

// Constant scales let ONNX Runtime keep its blocked layout through the whole pyramid.
OnnxValue upsample(const OnnxValue& map) {
  return map.op(
      "Resize", {OnnxValue(), map.graph->floats({1, 1, 2, 2}, {4})},
      {{"mode", "nearest"}, {"nearest_mode", "floor"}, {"coordinate_transformation_mode", "asymmetric"}});
}

// Opset 17 has no Gelu. Runtimes know this spelling of it.
OnnxValue gelu(const OnnxValue& value) {
  return value * ((value / std::numbers::sqrt2_v<float>).op("Erf") + 1.0F) * 0.5F;
}

OnnxValue flatten(const OnnxValue& value) { return value.op("Flatten", {}, {{"axis", 1}}); }

}  // namespace

OnnxHead OnnxLayers::apply(const Graph& body, BoxPredictor predictor, const OnnxValue& input) {
  const OnnxValue hidden = apply(body, input).front();
  return {apply(network_.layers.at(predictor.logits), hidden),
          apply(network_.layers.at(predictor.deltas), hidden), hidden};
}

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
      const Layer& layer = network_.layers.at(node.layer);
      OnnxValue result = apply(layer, input);
      if (node.residual >= 0) {
        const OnnxValue residual =
            layer.linear ? flatten(values.at(node.residual)) : values.at(node.residual);
        result = result + (node.upsample_residual ? upsample(residual) : residual);
      }
      if (node.activation == Activation::kGelu) return gelu(result);
      return node.activation == Activation::kRelu ? relu(result) : result;
    }
    case Op::kNorm:
      return norm(network_.layers.at(node.layer), input);
    case Op::kMaxPool:
      return input.op("MaxPool", {}, window(3, 2, 1));
    case Op::kSubsample:
      return input.op("MaxPool", {}, window(1, 2, 0));
    case Op::kAveragePool:
      return input.op("GlobalAveragePool");
  }
  throw RunError("the network has an operation that the ONNX writer does not know");
}

OnnxValue OnnxLayers::apply(const Layer& layer, const OnnxValue& input) {
  const std::vector<OnnxOperand>& weights = parameters(layer);
  const OnnxAttributes product{{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 1}};
  if (layer.linear) return norm(layer, flatten(input).op("Gemm", weights, product));
  return norm(layer, input.op(layer.transposed ? "ConvTranspose" : "Conv", weights,
                              window(layer.kernel, layer.stride, layer.padding, {{"group", layer.groups}})));
}

OnnxValue OnnxLayers::norm(const Layer& layer, const OnnxValue& input) {
  if (layer.norm_kind == Norm::kGroup) return group_norm(layer, input);
  if (layer.norm_kind != Norm::kLayer) return input;
  const auto part = [&](const char* suffix) {
    return graph_.constant(weights_.at(layer.norm + suffix), layer.norm + suffix);
  };
  const OnnxValue cells = layer.linear ? input : input.transpose({0, 2, 3, 1});
  const OnnxValue normalised = cells.op("LayerNormalization", {part(".weight"), part(".bias")},
                                        {{"axis", -1}, {"epsilon", static_cast<float>(layer.norm_epsilon)}});
  return layer.linear ? normalised : normalised.transpose({0, 3, 1, 2});
}

// Opset 17 has no GroupNormalization, so each group passes as one channel of an instance norm.
OnnxValue OnnxLayers::group_norm(const Layer& layer, const OnnxValue& input) {
  const int groups = layer.norm_groups();
  const OnnxValue normalised = input.reshape({0, groups, -1})
                                   .op("InstanceNormalization",
                                       {graph_.floats(std::vector<float>(groups, 1), {groups}),
                                        graph_.floats(std::vector<float>(groups, 0), {groups})},
                                       {{"epsilon", static_cast<float>(layer.norm_epsilon)}});
  const auto per_channel = [&](const char* suffix) {
    HostTensor tensor = weights_.at(layer.norm + suffix);
    tensor.shape = {1, layer.out_channels};
    if (!layer.linear) tensor.shape.resize(4, 1);
    return graph_.constant(tensor, layer.norm + suffix);
  };
  return normalised.op("Reshape", {input.op("Shape")}) * per_channel(".weight") + per_channel(".bias");
}

const std::vector<OnnxOperand>& OnnxLayers::parameters(const Layer& layer) {
  std::vector<OnnxOperand>& stored = stored_[layer.name];
  if (!stored.empty()) return stored;
  const auto [weight, bias] = fold_layer(layer, weights_);
  stored.emplace_back(store_weight(to_float32(weight), layer.name + ".weight"));
  if (bias) stored.emplace_back(graph_.constant(to_float32(*bias), layer.name + ".bias"));
  return stored;
}

// A weight that half precision cannot hold stays in float32.
OnnxValue OnnxLayers::store_weight(const HostTensor& weight, const std::string& name) {
  const auto fits = [](float value) { return std::abs(value) <= kLargestHalf; };
  if (!fp16_weights_ || !std::ranges::all_of(weight.values<float>(), fits))
    return graph_.constant(weight, name);
  HostTensor halves = zero_tensor(DType::kF16, weight.shape);
  std::ranges::transform(weight.values<float>(), halves.values<Float16>().begin(), to_float16);
  return graph_.constant(halves, name).cast(DType::kF32);
}

}  // namespace frcnn
