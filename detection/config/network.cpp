#include "detection/config/network.h"

#include <fmt/core.h>

#include <array>
#include <numeric>

namespace frcnn {
namespace {

struct ResNetShape {
  std::array<int, 4> blocks;
  bool bottleneck = false;
  int groups = 1;
  int inner_factor = 1;  // A bottleneck's inner channels over those of a plain ResNet.
};

ResNetShape shape_of(Backbone backbone) {
  switch (backbone) {
    case Backbone::kResNet18:
      return {{2, 2, 2, 2}};
    case Backbone::kResNet34:
      return {{3, 4, 6, 3}};
    case Backbone::kResNet50:
      return {{3, 4, 6, 3}, true};
    case Backbone::kResNet101:
      return {{3, 4, 23, 3}, true};
    case Backbone::kResNet152:
      return {{3, 8, 36, 3}, true};
    case Backbone::kResNeXt50:
      return {{3, 4, 6, 3}, true, 32, 2};
    case Backbone::kResNeXt101:
      return {{3, 4, 23, 3}, true, 32, 4};
  }
  return {};
}

struct Value {
  int index = -1;
  int channels = 0;
};

class GraphBuilder {
 public:
  GraphBuilder(std::vector<Layer>& layers, Graph& graph) : layers_(layers), graph_(graph) {}

  Value apply(Layer layer, Value input, bool relu, Value residual = {}) {
    layer.in_channels = input.channels;
    layers_.push_back(layer);
    graph_.nodes.push_back(
        {Op::kLayer, input.index, residual.index, static_cast<int>(layers_.size()) - 1, relu});
    return {static_cast<int>(graph_.nodes.size()), layer.out_channels};
  }

  Value apply(Op op, Value input, Value other = {}) {
    graph_.nodes.push_back({op, input.index, other.index});
    return {static_cast<int>(graph_.nodes.size()), input.channels};
  }

  void output(Value value) { graph_.outputs.push_back(value.index); }

 private:
  std::vector<Layer>& layers_;
  Graph& graph_;
};

struct BlockPlace {
  std::string prefix;
  int planes;
  int stride;
  bool trainable;
};

Value residual_block(GraphBuilder& builder, Value input, const ResNetShape& shape, const BlockPlace& block) {
  const auto conv = [&](int number, int channels, int kernel, int stride = 1, int groups = 1) {
    return Layer{.name = fmt::format("{}.conv{}", block.prefix, number),
                 .norm = fmt::format("{}.bn{}", block.prefix, number),
                 .out_channels = channels,
                 .kernel = kernel,
                 .stride = stride,
                 .groups = groups,
                 .trainable = block.trainable};
  };
  Layer last = shape.bottleneck ? conv(3, 4 * block.planes, 1) : conv(2, block.planes, 3);
  last.ends_residual = true;

  Value shortcut = input;
  if (block.stride != 1 || input.channels != last.out_channels) {
    Layer projection = conv(0, last.out_channels, 1, block.stride);
    projection.name = block.prefix + ".downsample.0";
    projection.norm = block.prefix + ".downsample.1";
    shortcut = builder.apply(projection, input, false);
  }
  Value inner;
  if (shape.bottleneck) {
    const int channels = block.planes * shape.inner_factor;
    inner = builder.apply(conv(1, channels, 1), input, true);
    inner = builder.apply(conv(2, channels, 3, block.stride, shape.groups), inner, true);
  } else {
    inner = builder.apply(conv(1, block.planes, 3, block.stride), input, true);
  }
  return builder.apply(last, inner, true, shortcut);
}

std::array<Value, 4> resnet(GraphBuilder& builder, const ModelOptions& options) {
  const ResNetShape shape = shape_of(options.backbone);
  const bool from_scratch = options.weights == "none" && options.norm != Norm::kFrozen;
  const int frozen_stages = from_scratch ? 0 : options.frozen_stages;
  const Layer stem{.name = "backbone.body.conv1",
                   .norm = "backbone.body.bn1",
                   .out_channels = options.width,
                   .kernel = 7,
                   .stride = 2,
                   .trainable = frozen_stages < 1};
  Value value = builder.apply(Op::kMaxPool, builder.apply(stem, {0, 3}, true));
  std::array<Value, 4> stages;
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < shape.blocks.at(stage); ++block) {
      value = residual_block(builder, value, shape,
                             {.prefix = fmt::format("backbone.body.layer{}.{}", stage + 1, block),
                              .planes = options.width << stage,
                              .stride = stage > 0 && block == 0 ? 2 : 1,
                              .trainable = frozen_stages < stage + 2});
    }
    stages.at(stage) = value;
  }
  return stages;
}

void feature_pyramid(GraphBuilder& builder, const std::array<Value, 4>& stages, int channels) {
  const auto conv = [&](const char* kind, int level, int kernel) {
    return Layer{.name = fmt::format("backbone.fpn.{}_blocks.{}.0", kind, level),
                 .out_channels = channels,
                 .kernel = kernel,
                 .init = Init::kXavierUniform};
  };
  std::array<Value, 4> maps;
  Value merged;
  for (int level = 3; level >= 0; --level) {
    const Value lateral = builder.apply(conv("inner", level, 1), stages.at(level), false);
    merged = level == 3 ? lateral : builder.apply(Op::kUpsampleAdd, lateral, merged);
    maps.at(level) = builder.apply(conv("layer", level, 3), merged, false);
  }
  for (const Value map : maps) builder.output(map);
  builder.output(builder.apply(Op::kSubsample, maps.back()));
}

void rpn_head(GraphBuilder builder, const ModelOptions& options) {
  const auto conv = [](const std::string& name, int channels, int kernel) {
    return Layer{
        .name = "rpn.head." + name, .out_channels = channels, .kernel = kernel, .init = Init::kNormal01};
  };
  const int shapes = static_cast<int>(options.anchors.ratios.size());
  const Value hidden =
      builder.apply(conv("conv.0.0", options.fpn_channels, 3), {0, options.fpn_channels}, true);
  builder.output(builder.apply(conv("cls_logits", shapes, 1), hidden, false));
  builder.output(builder.apply(conv("bbox_pred", 4 * shapes, 1), hidden, false));
}

void box_head(GraphBuilder builder, const ModelOptions& options, int class_count) {
  const auto linear = [](const std::string& name, int channels, Init init, int kernel = 1) {
    return Layer{.name = "roi_heads." + name,
                 .out_channels = channels,
                 .kernel = kernel,
                 .linear = true,
                 .init = init};
  };
  Value hidden{0, options.fpn_channels};
  hidden =
      builder.apply(linear("box_head.fc6", options.head_channels, Init::kXavierUniform, options.pooling.size),
                    hidden, true);
  hidden = builder.apply(linear("box_head.fc7", options.head_channels, Init::kXavierUniform), hidden, true);
  const int columns = 1 + class_count;
  builder.output(builder.apply(linear("box_predictor.cls_score", columns, Init::kNormal01), hidden, false));
  builder.output(
      builder.apply(linear("box_predictor.bbox_pred", 4 * columns, Init::kNormal001), hidden, false));
}

}  // namespace

Network describe_network(const ModelOptions& options, int class_count) {
  Network network{.norm = options.norm, .norm_epsilon = options.norm_epsilon};
  GraphBuilder backbone(network.layers, network.backbone);
  feature_pyramid(backbone, resnet(backbone, options), options.fpn_channels);
  rpn_head({network.layers, network.rpn_head}, options);
  box_head({network.layers, network.box_head}, options, class_count);
  return network;
}

int norm_groups(int channels) { return channels >= 64 ? std::gcd(channels, 32) : std::gcd(channels, 4); }

std::vector<TensorSpec> list_tensors(const Network& network) {
  std::vector<TensorSpec> tensors;
  for (int index = 0; index < std::ssize(network.layers); ++index) {
    const Layer& layer = network.layers[index];
    const int64_t out = layer.out_channels;
    const int64_t in = layer.in_channels / layer.groups;
    const int64_t kernel = layer.kernel;
    tensors.push_back(
        {layer.name + ".weight",
         layer.linear ? std::vector{out, in * kernel * kernel} : std::vector{out, in, kernel, kernel}, index,
         TensorRole::kWeight});
    if (layer.norm.empty()) {
      tensors.push_back({layer.name + ".bias", {out}, index, TensorRole::kBias});
      continue;
    }
    tensors.push_back({layer.norm + ".weight", {out}, index, TensorRole::kNormWeight});
    tensors.push_back({layer.norm + ".bias", {out}, index, TensorRole::kNormBias});
    if (network.norm == Norm::kGroup) continue;
    tensors.push_back({layer.norm + ".running_mean", {out}, index, TensorRole::kRunningMean});
    tensors.push_back({layer.norm + ".running_var", {out}, index, TensorRole::kRunningVariance});
  }
  return tensors;
}

}  // namespace frcnn
