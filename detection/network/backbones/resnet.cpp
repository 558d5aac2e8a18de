// ResNet (He et al., 2016) and ResNeXt (Xie et al., 2017), under torchvision's names.

#include "common/text.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

struct Variant {
  std::string_view name;
  std::string_view imagenet;
  std::array<int, 4> blocks;
  bool bottleneck = false;
  int groups = 1;
  int inner_factor = 1;  // A bottleneck's inner channels over those of a plain ResNet.
};

constexpr auto kVariants = std::to_array<Variant>(
    {{"resnet18", "timm/resnet18.a1_in1k", {2, 2, 2, 2}},
     {"resnet34", "timm/resnet34.a1_in1k", {3, 4, 6, 3}},
     {"resnet50", "timm/resnet50.a1_in1k", {3, 4, 6, 3}, true},
     {"resnet101", "timm/resnet101.a1_in1k", {3, 4, 23, 3}, true},
     {"resnet152", "timm/resnet152.a1_in1k", {3, 8, 36, 3}, true},
     {"resnext50_32x4d", "timm/resnext50_32x4d.a1_in1k", {3, 4, 6, 3}, true, 32, 2},
     {"resnext101_32x8d", "timm/resnext101_32x8d.tv2_in1k", {3, 4, 23, 3}, true, 32, 4}});

void validate(const ModelOptions& options) {
  if (row_of(kVariants, options).groups > 1 && options.width % 16 != 0)
    throw InputError("model.width is {}, but must be a multiple of 16", options.width);
  if (options.stochastic_depth > 0) throw InputError("model.stochastic_depth is for ConvNeXt backbones only");
}

// The stem, or a residual block.
struct Part {
  std::string prefix;
  Norm norm;
  bool trainable;
  bool stride_in_1x1 = false;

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

GraphValue add_block(GraphBuilder& builder, GraphValue input, const Variant& variant, const Part& block,
                     int planes, int stride) {
  Layer last = variant.bottleneck ? block.conv(3, 4 * planes, 1) : block.conv(2, planes, 3);
  last.ends_residual = true;
  GraphValue shortcut = input;
  if (stride != 1 || input.channels != last.out_channels) {
    Layer projection = block.conv(0, last.out_channels, 1, stride);
    projection.name = block.prefix + "downsample.0";
    projection.norm = block.prefix + "downsample.1";
    shortcut = builder.apply(projection, input);
    last.shortcut = builder.last_layer();
  }
  const int channels = planes * variant.inner_factor;
  const int first_stride = block.stride_in_1x1 ? stride : 1;
  const Layer first =
      variant.bottleneck ? block.conv(1, channels, 1, first_stride) : block.conv(1, channels, 3, stride);
  GraphValue inner = builder.apply(first, input, kThenRelu);
  if (variant.bottleneck)
    inner =
        builder.apply(block.conv(2, channels, 3, stride / first_stride, variant.groups), inner, kThenRelu);
  return builder.apply(last, inner, {.residual = shortcut.index, .activation = Activation::kRelu});
}

GraphValue add_stage(GraphBuilder& builder, GraphValue value, int stage, const ModelOptions& options) {
  if (stage == 0) {
    const Part stem{kBackbonePrefix, options.norm, options.trains_stage(0)};
    value = builder.apply(stem.conv(1, options.width, 7, 2), value, kThenRelu);
    value = builder.apply(Node{.op = Op::kMaxPool}, value);
  }
  const Variant& variant = row_of(kVariants, options);
  for (int index = 0; index < variant.blocks.at(stage); ++index) {
    const Part block{fmt::format("{}layer{}.{}.", kBackbonePrefix, stage + 1, index), options.norm,
                     options.trains_stage(stage + 1), options.stride_in_1x1};
    value =
        add_block(builder, value, variant, block, options.width << stage, stage > 0 && index == 0 ? 2 : 1);
  }
  return value;
}

std::string our_name(const std::string& published) {
  return published.starts_with("fc.") ? "" : kBackbonePrefix + published;
}

}  // namespace

std::string resnet_layer_in_detectron2(const std::string& ours) {
  const std::vector<std::string> parts = split(ours.substr(std::string_view(kBackbonePrefix).size()), '.');
  if (parts.size() == 1) return "stem.conv1";
  const int stage = parts[0].back() - '0';
  return fmt::format("res{}.{}.{}", stage + 1, parts[1], parts[2] == "downsample" ? "shortcut" : parts[2]);
}

const BackboneFamily kResNets{names_in<kVariants>, /*uses_model_norm=*/true, validate,
                              add_stage,           "conv1.weight",           our_name};

}  // namespace frcnn
