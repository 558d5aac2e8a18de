// ConvNeXt (Liu et al., 2022), under timm's names.

#include <numeric>

#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

struct Variant {
  std::string_view name;
  std::string_view imagenet;
  std::array<int, 4> blocks;
  int channels;  // of the first stage; each later one has twice as many
};

constexpr auto kVariants =
    std::to_array<Variant>({{"convnext_atto", "timm/convnext_atto.d2_in1k", {2, 2, 6, 2}, 40},
                            {"convnext_femto", "timm/convnext_femto.d1_in1k", {2, 2, 6, 2}, 48},
                            {"convnext_pico", "timm/convnext_pico.d1_in1k", {2, 2, 6, 2}, 64},
                            {"convnext_nano", "timm/convnext_nano.d1h_in1k", {2, 2, 8, 2}, 80},
                            {"convnext_tiny", "timm/convnext_tiny.fb_in1k", {3, 3, 9, 3}, 96},
                            {"convnext_small", "timm/convnext_small.fb_in1k", {3, 3, 27, 3}, 96},
                            {"convnext_base", "timm/convnext_base.fb_in1k", {3, 3, 27, 3}, 128}});

void validate(const ModelOptions& options) {
  if (options.neck == Neck::kC4 && options.pooling.size == 1) {
    throw InputError(
        "model.pooling.size is 1, but with model.neck=c4 a ConvNeXt's last stage needs at least 2 to halve");
  }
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
  const Variant& variant = row_of(kVariants, options);
  const int channels = (variant.channels * options.width / 64 + 7) / 8 * 8 << stage;
  const std::string body = kBackbonePrefix, prefix = fmt::format("{}stages.{}.", body, stage);
  const bool trainable = options.trains_stage(stage + 1);
  if (stage == 0) {
    const Layer stem = convolution(body + "stem.0", channels, 4, 4, options.trains_stage(0));
    value = builder.apply(with_layer_norm(stem, body + "stem.1"), value);
  } else {
    value = add_norm(builder, value, prefix + "downsample.0", trainable);
    value = builder.apply(convolution(prefix + "downsample.1", channels, 2, 2, trainable), value);
  }
  const int before = std::reduce(variant.blocks.begin(), variant.blocks.begin() + stage);
  const int last = std::reduce(variant.blocks.begin(), variant.blocks.end()) - 1;
  for (int index = 0; index < variant.blocks.at(stage); ++index) {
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

const BackboneFamily kConvNexts{
    names_in<kVariants>,
    /*uses_model_norm=*/false, validate, add_stage, "stages.0.blocks.0.conv_dw.weight", our_name, add_exit};

}  // namespace frcnn
