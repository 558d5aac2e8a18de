// The first version of ConvNeXt, under timm's names.

#include <map>
#include <numeric>

#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

struct Shape {
  std::array<int, 4> blocks;
  int channels;  // of the first stage; each later one has twice as many
};

const std::map<Backbone, Shape>& shapes() {
  static const std::map<Backbone, Shape> table{
      {Backbone::kConvNextAtto, {{2, 2, 6, 2}, 40}},  {Backbone::kConvNextFemto, {{2, 2, 6, 2}, 48}},
      {Backbone::kConvNextPico, {{2, 2, 6, 2}, 64}},  {Backbone::kConvNextNano, {{2, 2, 8, 2}, 80}},
      {Backbone::kConvNextTiny, {{3, 3, 9, 3}, 96}},  {Backbone::kConvNextSmall, {{3, 3, 27, 3}, 96}},
      {Backbone::kConvNextBase, {{3, 3, 27, 3}, 128}}};
  return table;
}

Layer convolution(const std::string& name, int channels, int kernel, int stride, bool trainable) {
  return {.name = name,
          .out_channels = channels,
          .kernel = kernel,
          .stride = stride,
          .has_bias = true,
          .trainable = trainable,
          .init = Init::kXavierUniform};
}

Layer with_layer_norm(Layer layer, const std::string& name) {
  layer.norm = name;
  layer.norm_kind = Norm::kLayer;
  layer.norm_epsilon = 1e-6;
  return layer;
}

GraphValue add_norm(GraphBuilder& builder, GraphValue input, const std::string& name, bool trainable) {
  const Layer none{.name = name, .out_channels = input.channels, .has_weight = false, .trainable = trainable};
  return builder.apply(with_layer_norm(none, name), input, {.op = Op::kNorm});
}

GraphValue add_block(GraphBuilder& builder, GraphValue input, const std::string& prefix, bool trainable,
                     double drop_path) {
  Layer depthwise = convolution(prefix + "conv_dw", input.channels, 7, 1, trainable);
  depthwise.padding = 3;
  depthwise.groups = input.channels;
  GraphValue inner =
      builder.apply(with_layer_norm(depthwise, prefix + "norm"), input, {.begins_block = true});
  inner = builder.apply(convolution(prefix + "mlp.fc1", 4 * input.channels, 1, 1, trainable), inner,
                        {.activation = Activation::kGelu});
  Layer last = convolution(prefix + "mlp.fc2", input.channels, 1, 1, trainable);
  last.norm = prefix + "gamma";
  last.norm_kind = Norm::kScale;
  last.ends_residual = true;
  return builder.apply(last, inner, {.residual = input.index, .drop_path = trainable ? drop_path : 0});
}

GraphValue add_stage(GraphBuilder& builder, GraphValue value, int stage, const ModelOptions& options) {
  const Shape& shape = shapes().at(options.backbone);
  const int channels = (shape.channels * options.width / 64 + 7) / 8 * 8 << stage;
  const std::string body = kBackbonePrefix, prefix = fmt::format("{}stages.{}.", body, stage);
  const bool trainable = options.trains_stage(stage + 1);
  if (stage == 0) {
    const Layer stem = convolution(body + "stem.0", channels, 4, 4, options.trains_stage(0));
    value = builder.apply(with_layer_norm(stem, body + "stem.1"), value);
  } else {
    value = add_norm(builder, value, prefix + "downsample.0", trainable);
    value = builder.apply(convolution(prefix + "downsample.1", channels, 2, 2, trainable), value);
  }
  const int before = std::reduce(shape.blocks.begin(), shape.blocks.begin() + stage);
  const int last = std::reduce(shape.blocks.begin(), shape.blocks.end()) - 1;
  for (int index = 0; index < shape.blocks.at(stage); ++index) {
    value = add_block(builder, value, fmt::format("{}blocks.{}.", prefix, index), trainable,
                      options.stochastic_depth * (before + index) / last);
  }
  return value;
}

std::string our_name(const std::string& published) {
  if (published.starts_with("head.") || published.starts_with("norm_pre.")) return {};
  return kBackbonePrefix + published + (published.ends_with(".gamma") ? ".weight" : "");
}

GraphValue add_exit(GraphBuilder& builder, GraphValue map, int stage) {
  return add_norm(builder, map, fmt::format("backbone.norms.{}", stage), /*trainable=*/true);
}

}  // namespace

const BackboneFamily kConvNexts{[](Backbone backbone) { return shapes().contains(backbone); }, add_stage,
                                "stages.0.blocks.0.conv_dw.weight", our_name, add_exit};

}  // namespace frcnn
