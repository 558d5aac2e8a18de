#include <map>

#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

struct Shape {
  std::array<int, 4> blocks;
  bool bottleneck = false;
  int groups = 1;
  int inner_factor = 1;  // A bottleneck's inner channels over those of a plain ResNet.
};

const std::map<Backbone, Shape>& shapes() {
  static const std::map<Backbone, Shape> table{{Backbone::kResNet18, {{2, 2, 2, 2}}},
                                               {Backbone::kResNet34, {{3, 4, 6, 3}}},
                                               {Backbone::kResNet50, {{3, 4, 6, 3}, true}},
                                               {Backbone::kResNet101, {{3, 4, 23, 3}, true}},
                                               {Backbone::kResNet152, {{3, 8, 36, 3}, true}},
                                               {Backbone::kResNeXt50, {{3, 4, 6, 3}, true, 32, 2}},
                                               {Backbone::kResNeXt101, {{3, 4, 23, 3}, true, 32, 4}}};
  return table;
}

// The stem, or a residual block.
struct Part {
  std::string prefix;
  Norm norm;
  bool trainable;

  Layer conv(int number, int channels, int kernel, int stride = 1, int groups = 1) const {
    return {.name = fmt::format("{}conv{}", prefix, number),
            .norm = fmt::format("{}bn{}", prefix, number),
            .norm_kind = norm,
            .out_channels = channels,
            .kernel = kernel,
            .stride = stride,
            .padding = kernel / 2,
            .groups = groups,
            .trainable = trainable};
  }
};

GraphValue add_block(GraphBuilder& builder, GraphValue input, const Shape& shape, const Part& block,
                     int planes, int stride) {
  Layer last = shape.bottleneck ? block.conv(3, 4 * planes, 1) : block.conv(2, planes, 3);
  last.ends_residual = true;
  GraphValue shortcut = input;
  if (stride != 1 || input.channels != last.out_channels) {
    Layer projection = block.conv(0, last.out_channels, 1, stride);
    projection.name = block.prefix + "downsample.0";
    projection.norm = block.prefix + "downsample.1";
    shortcut = builder.apply(projection, input);
    last.shortcut = builder.last_layer();
  }
  const int channels = planes * shape.inner_factor;
  const Layer first = shape.bottleneck ? block.conv(1, channels, 1) : block.conv(1, channels, 3, stride);
  GraphValue inner = builder.apply(first, input, kThenRelu);
  if (shape.bottleneck)
    inner = builder.apply(block.conv(2, channels, 3, stride, shape.groups), inner, kThenRelu);
  return builder.apply(last, inner, {.residual = shortcut.index, .activation = Activation::kRelu});
}

GraphValue add_stage(GraphBuilder& builder, GraphValue value, int stage, const ModelOptions& options) {
  if (stage == 0) {
    const Part stem{kBackbonePrefix, options.norm, options.trains_stage(0)};
    value = builder.apply(stem.conv(1, options.width, 7, 2), value, kThenRelu);
    value = builder.apply(Node{.op = Op::kMaxPool}, value);
  }
  const Shape& shape = shapes().at(options.backbone);
  for (int index = 0; index < shape.blocks.at(stage); ++index) {
    const Part block{fmt::format("{}layer{}.{}.", kBackbonePrefix, stage + 1, index), options.norm,
                     options.trains_stage(stage + 1)};
    value = add_block(builder, value, shape, block, options.width << stage, stage > 0 && index == 0 ? 2 : 1);
  }
  return value;
}

}  // namespace

const BackboneFamily kResNets{[](Backbone backbone) { return shapes().contains(backbone); }, add_stage,
                              "conv1.weight",
                              [](const std::string& published) {
                                return published.starts_with("fc.") ? "" : kBackbonePrefix + published;
                              }};

}  // namespace frcnn
