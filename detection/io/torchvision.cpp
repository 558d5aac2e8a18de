#include "detection/io/torchvision.h"

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/heads/detector.h"
#include "detection/io/foreign_classes.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/torch_file.h"
#include "detection/network/backbones/backbones.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

// What FasterRCNN fixes, unless its parts are replaced.
constexpr auto kFixedSettings = std::to_array<std::pair<const char*, const char*>>({
    {"model.anchors.rounded", "true"},
    {"model.pooling.aligned", "false"},
    {"model.pooling.sampling_ratio", "2"},
    {"model.pooling.size", "7"},
    {"input.rounding", "floor"},
    {"input.resampling", "bilinear"},
    {"model.width", "64"},
    {"model.stride_in_1x1", "false"},
    {"model.fpn_channels", "256"},
    {"model.head_channels", "1024"},
    {"model.neck", "fpn"},
    {"model.pooling.mode", "align"},
    {"model.class_agnostic_boxes", "false"},
    {"model.box_stages", "1"},
    {"model.pooling.margin", "0"},
    {"model.rotated", "false"},
    {"input.tile", "0"},
    {"test.classes", "[]"},
    {"test.nms_across_classes", "false"},
    {"test.voting_iou", "1"},
});

constexpr auto kFixedMaskSettings = std::to_array<std::pair<const char*, const char*>>({
    {"model.mask_head.size", "28"},
    {"model.mask_head.channels", "256"},
    {"model.mask_head.shared_weights", "false"},
    {"test.mask_pasting", "rounded"},
});

constexpr auto kFixedKeypointSettings = std::to_array<std::pair<const char*, const char*>>({
    {"model.keypoint_head.size", "56"},
    {"model.keypoint_head.margin", "0"},
    {"model.masks", "false"},
    {"test.keypoint_decoding", "bicubic"},
});

std::map<std::string, std::string> values_by_key(const Config& config) {
  std::map<std::string, std::string> values;
  for (const KeyValue& entry : list_keys(config)) values[entry.key] = entry.value;
  return values;
}

// Empty if torchvision would run a model of this config as we do.
std::string differences(const Config& config) {
  const auto values = values_by_key(config);
  std::vector<std::string> found;
  std::vector settings(kFixedSettings.begin(), kFixedSettings.end());
  if (config.model.masks)
    settings.insert(settings.end(), kFixedMaskSettings.begin(), kFixedMaskSettings.end());
  if (config.model.keypoints)
    settings.insert(settings.end(), kFixedKeypointSettings.begin(), kFixedKeypointSettings.end());
  for (const auto& [key, value] : settings) {
    if (values.at(key) != value) found.push_back(fmt::format("{} is {}, not {}", key, values.at(key), value));
  }
  if (&family_of(config.model.backbone) != &kResNets) found.emplace_back("model.backbone is not a ResNet");
  if (config.model.norm == Norm::kGroup) found.emplace_back("model.norm is group, not a batch norm");
  if (config.model.head_norm == Norm::kGroup)
    found.emplace_back("model.head_norm is group, not a batch norm");
  return join(found, "; ");
}

// The lines that replace FasterRCNN's own parts, and the arguments that hand them to it.
std::pair<std::string, std::string> python_heads(const ModelOptions& model) {
  std::string lines;
  std::string arguments;
  const char* norm = model.head_norm == Norm::kNone ? "None" : "norm";
  if (model.head_norm != Norm::kNone) {
    lines +=
        "channels = [block[0].in_channels for block in backbone.fpn.inner_blocks]\n"
        "backbone.fpn = ops.FeaturePyramidNetwork(channels, 256, backbone.fpn.extra_blocks, norm)\n";
  }
  if (model.rpn_convolutions > 1) {
    arguments += fmt::format("\n    rpn_head=detection.rpn.RPNHead(256, {}, conv_depth={}),",
                             model.anchors.shapes_per_cell(model.levels()), model.rpn_convolutions);
  }
  if (model.head_convolutions > 0) {
    arguments += fmt::format(
        "\n    box_head=detection.faster_rcnn.FastRCNNConvFCHead((256, 7, 7), [256] * {}, [1024], {}),",
        model.head_convolutions, norm);
  }
  if (model.masks) {
    arguments += fmt::format("\n    mask_head=detection.mask_rcnn.MaskRCNNHeads(256, [256] * {}, 1, {}),",
                             model.mask_head.convolutions, norm);
  }
  if (model.keypoints) {
    arguments += fmt::format(
        "\n    keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(256, [{0}] * {1}),"
        "\n    keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor({0}, {2}),",
        model.keypoint_head.channels, model.keypoint_head.convolutions, model.shapes().skeleton.size());
  }
  return {lines, arguments};
}

std::string python_constructor(const Config& config, size_t num_classes) {
  const auto values = values_by_key(config);
  const auto arguments = [&](std::initializer_list<std::pair<const char*, const char*>> keys_by_name) {
    std::string text;
    for (const auto& [name, key] : keys_by_name) text += fmt::format(" {}={},", name, values.at(key));
    return text;
  };
  const char* kind = config.model.keypoints ? "Keypoint" : config.model.masks ? "Mask" : "Faster";
  const auto [head_lines, head_arguments] = python_heads(config.model);
  return fmt::format(
      "from torchvision import ops\n"
      "from torchvision.models import detection\n"
      "norm = lambda channels: ops.FrozenBatchNorm2d(channels, eps={})\n"
      "backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name='{}', weights=None, "
      "norm_layer=norm)\n{}"
      "anchors = detection.rpn.AnchorGenerator([[size] for size in {}], [{}] * 5)\n"
      "model = detection.{}RCNN(\n"
      "    backbone, num_classes={}, rpn_anchor_generator=anchors,{}\n   {}\n   {}\n   {})",
      config.model.norm_epsilon, values.at("model.backbone"), head_lines, values.at("model.anchors.sizes"),
      values.at("model.anchors.ratios"), kind, num_classes, head_arguments,
      arguments({{"min_size", "input.short_side"},
                 {"max_size", "input.max_side"},
                 {"image_mean", "input.mean"},
                 {"image_std", "input.std"}}),
      arguments({{"rpn_pre_nms_top_n_test", "test.proposals.top_per_level"},
                 {"rpn_post_nms_top_n_test", "test.proposals.count"},
                 {"rpn_nms_thresh", "test.proposals.nms_iou"}}),
      arguments({{"box_score_thresh", "test.min_score"},
                 {"box_nms_thresh", "test.nms_iou"},
                 {"box_detections_per_img", "test.max_detections"}}));
}

}  // namespace

Model import_torchvision(const fs::path& weights, Config config, const fs::path& classes_file) {
  ForeignWeights source = read_foreign_weights(weights);
  config.model.anchors.fits_data = false;
  if (source.num_classes < 2) {
    throw InputError("{}: holds no detector of at least one class; give an image classifier to model.weights",
                     weights.string());
  }
  source.drop_unused_heads(config.model);
  const Network network = describe_network(config.model, source.num_classes - 1);
  if (const std::string mismatch = find_mismatch(source.tensors, list_tensors(network)); !mismatch.empty()) {
    throw InputError(
        "{}: does not fit the config: {}.\nfasterrcnn_, maskrcnn_ and keypointrcnn_resnet50_fpn need "
        "--config "
        "torchvision_r50_fpn, and "
        "their _v2 torchvision_r50_fpn_v2; the MobileNet models are not supported",
        weights.string(), mismatch);
  }
  if (const std::string reasons = differences(config); !reasons.empty()) {
    log_warning("this config does not run the weights as torchvision does: {}", reasons);
  }
  return {.config = config,
          .classes = source.is_of_coco_people() && classes_file.empty()
                         ? std::vector{coco_classes().front()}
                         : name_classes(source.num_classes, classes_file, config.data.encoding),
          .weights = std::move(source.tensors),
          .batch_counters = std::move(source.batch_counters)};
}

Model import_coco_detector(const fs::path& weights, bool with_masks) {
  const std::vector<std::string> keys =
      with_masks ? std::vector<std::string>{"model.weights=coco-masks", "model.masks=true"}
                 : std::vector<std::string>{"model.weights=coco"};
  Model model{.config = load_config("torchvision_r50_fpn_v2", keys),
              .classes = coco_classes(),
              .weights = read_foreign_weights(weights).tensors};
  const Network network = describe_network(model.config.model, kCocoNumClasses - 1);
  if (const std::string mismatch = find_mismatch(model.weights, list_tensors(network)); !mismatch.empty())
    throw InputError("{}: is not torchvision's {}rcnn_resnet50_fpn_v2 for COCO: {}", weights.string(),
                     with_masks ? "mask" : "faster", mismatch);
  std::vector<int> labels{0};
  for (const ClassInfo& entry : model.classes) labels.push_back(std::stoi(entry.id.text));
  for (const auto& [name, tensor] : take_class_tensors(model.weights, network)) {
    std::vector<int64_t> shape = tensor.shape;
    shape.front() = shape.front() / kCocoNumClasses * std::ssize(labels);
    copy_class_weights(tensor, kCocoNumClasses, labels,
                       model.weights[name] = zero_tensor(DType::kF32, shape));
  }
  return model;
}

std::string export_torchvision(Model model, const fs::path& path) {
  if (const std::string reasons = differences(model.config); !reasons.empty()) {
    throw InputError(
        "torchvision would run this model differently: {}.\nExport it as onnx, or train from the "
        "config torchvision_r50_fpn",
        reasons);
  }
  for (const auto& [name, count] : model.batch_counters) {
    HostTensor counter = zero_tensor(DType::kI64, {});
    counter.values<int64_t>().front() = count;
    model.weights.try_emplace(name, std::move(counter));
  }
  write_torch_file(path, model.weights);
  return python_constructor(model.config, 1 + model.classes.size());
}

}  // namespace frcnn
