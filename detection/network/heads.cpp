#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

Layer linear(const std::string& name, int channels, Init init, int kernel = 1) {
  return {.name = name,
          .out_channels = channels,
          .kernel = kernel,
          .has_bias = true,
          .linear = true,
          .init = init};
}

GraphValue add_box_features(GraphBuilder& builder, GraphValue hidden, const std::string& prefix,
                            const ModelOptions& options) {
  if (options.neck == Neck::kC4) {
    hidden = family_of(options.backbone).add_stage(builder, hidden, 3, options);
    return builder.apply(Node{.op = Op::kAveragePool}, hidden);
  }
  const auto dense = [&](const std::string& name, int kernel) {
    return linear(prefix + name, options.head_channels, Init::kXavierUniform, kernel);
  };
  const int count = options.head_convolutions;
  if (count == 0) {
    hidden = builder.apply(dense("fc6", options.pooling.size), hidden, kThenRelu);
    return builder.apply(dense("fc7", 1), hidden, kThenRelu);
  }
  for (int index = 0; index < count; ++index) {
    const Layer layer = head_convolution(prefix + std::to_string(index), 3, Init::kHeNormal, options);
    hidden = builder.apply(layer, hidden, kThenRelu);
  }
  // In torchvision's sequence, flattening takes a number too.
  return builder.apply(dense(std::to_string(count + 1), options.pooling.size), hidden, kThenRelu);
}

}  // namespace

Layer head_convolution(const std::string& prefix, int kernel, Init init, const ModelOptions& options) {
  return {.name = prefix + ".0",
          .norm = prefix + ".1",
          .norm_kind = options.head_norm,
          .out_channels = options.fpn_channels,
          .kernel = kernel,
          .padding = kernel / 2,
          .has_bias = options.head_norm == Norm::kNone,
          .init = init};
}

Head make_rpn_head(std::vector<Layer>& layers, int map_channels, const ModelOptions& options) {
  const auto conv = [](const std::string& name, int channels, int kernel) {
    return Layer{.name = "rpn.head." + name,
                 .out_channels = channels,
                 .kernel = kernel,
                 .padding = kernel / 2,
                 .has_bias = true,
                 .init = Init::kNormal01};
  };
  Head head;
  GraphBuilder builder(layers, head.body, options.norm_epsilon);
  GraphValue hidden{0, map_channels};
  for (int index = 0; index < options.rpn_convolutions; ++index)
    hidden = builder.apply(conv(fmt::format("conv.{}.0", index), options.fpn_channels, 3), hidden, kThenRelu);
  builder.output(hidden);
  const int shapes = options.anchors.shapes_per_cell(options.levels());
  head.logits = builder.add(conv("cls_logits", shapes, 1), hidden);
  head.deltas = builder.add(conv("bbox_pred", 4 * shapes, 1), hidden);
  return head;
}

// Each stage asks for a closer box than the one before, and so has finer deltas.
std::vector<BoxStage> make_box_stages(std::vector<Layer>& layers, int map_channels, int class_count,
                                      const ModelOptions& options) {
  std::vector<BoxStage> stages(options.neck == Neck::kC4 ? 1 : options.box_stages);
  for (int index = 0; index < std::ssize(stages); ++index) {
    const std::string number = index == 0 ? "" : std::to_string(index + 1);
    BoxStage& stage = stages[index];
    stage.name = "roi" + number;
    stage.extra_iou = 0.1F * index;
    stage.coder = {kRoiCoder.centre * (index + 1), kRoiCoder.size * (index + 1)};
    GraphBuilder builder(layers, stage.head.body, options.norm_epsilon);
    const GraphValue hidden =
        add_box_features(builder, {0, map_channels}, "roi_heads.box_head" + number + ".", options);
    builder.output(hidden);
    const std::string prefix = "roi_heads.box_predictor" + number;
    const int boxes = options.class_agnostic_boxes || &stage != &stages.back() ? 1 : 1 + class_count;
    stage.head.logits = builder.add(linear(prefix + ".cls_score", 1 + class_count, Init::kNormal01), hidden);
    stage.head.deltas = builder.add(linear(prefix + ".bbox_pred", 4 * boxes, Init::kNormal001), hidden);
  }
  return stages;
}

}  // namespace frcnn
