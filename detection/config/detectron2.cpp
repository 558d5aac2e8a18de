// The fallback beside each of detectron2's keys is its default there.

#include "detection/config/detectron2.h"

#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

using Choices = std::map<std::string, std::string>;

class Translator {
 public:
  explicit Translator(const Detectron2Settings& settings) : settings_(settings) {
    config_.input.short_side = 16;  // so that any INPUT.MAX_SIZE_TEST is valid
    config_.input.resampling = Resampling::kAntialiased;
    config_.test.keypoint_decoding = KeypointDecoding::kBicubic;
    config_.test.cascade_scores = CascadeScores::kProbabilities;
  }

  Config run() {
    outline();
    input();
    backbone();
    rpn();
    box_head();
    if (is_on("MODEL.MASK_ON")) mask_head();
    if (is_on("MODEL.KEYPOINT_ON")) keypoint_head();
    if (refusals_.empty()) return config_;
    throw InputError("{}: frcnn would run this model differently from detectron2:\n  {}", settings_.origin(),
                     join(refusals_, "\n  "));
  }

 private:
  void refuse(const std::string& key, const std::string& value, const std::string& reason) {
    constexpr size_t kLongest = 200;
    refusals_.push_back(fmt::format("{} is {}, but {}", key,
                                    value.empty() ? "empty" : printable(value.substr(0, kLongest)), reason));
  }

  void require(const std::string& key, const std::string& fallback, const std::string& wanted) {
    const std::string value = settings_.get(key, fallback);
    if (value != wanted) refuse(key, value, "must be " + (wanted.empty() ? "empty" : wanted));
  }
  void require_default(const std::string& key, const std::string& fallback) {
    require(key, fallback, fallback);
  }

  // Returns what its value stands for, or nothing after refusing it.
  std::string choose(const std::string& key, const std::string& fallback, const Choices& choices) {
    const std::string value = settings_.get(key, fallback);
    if (choices.contains(value)) return choices.at(value);
    std::vector<std::string> names;
    for (const auto& [name, meaning] : choices) names.push_back(name.empty() ? "empty" : name);
    refuse(key, value, "must be one of " + join(names, ", "));
    return {};
  }

  bool is_on(const std::string& key) {
    return choose(key, "false", {{"true", "on"}, {"false", "off"}}) == "on";
  }

  // `key` and `fallback` are those of the setting that `value` comes from.
  void set(const std::string& ours, const std::string& value, const std::string& key,
           const std::string& fallback) {
    try {
      Config changed = config_;
      apply_overrides(changed, {ours + "=" + value});
      config_ = std::move(changed);
    } catch (const InputError& error) {
      refuse(key, settings_.get(key, fallback), fmt::format("then {}", error.what()));
    }
  }

  void carry(const std::string& key, const std::string& fallback, const std::string& ours,
             double factor = 1) {
    std::vector<std::string> values = settings_.items(key, fallback);
    for (std::string& value : values) {
      if (const std::optional<double> number = parse_double(value))
        value = fmt::format("{}", *number * factor);
    }
    if (ours.starts_with("input.") && is_bgr_) std::ranges::reverse(values);
    set(ours, join(values, ","), key, fallback);
  }

  void carry(const std::string& key, const std::string& fallback, const Choices& choices,
             const std::string& ours) {
    if (const std::string value = choose(key, fallback, choices); !value.empty())
      set(ours, value, key, fallback);
  }

  void outline() {
    require_default("MODEL.META_ARCHITECTURE", "GeneralizedRCNN");
    require("MODEL.BACKBONE.NAME", "build_resnet_backbone", "build_resnet_fpn_backbone");
    require_default("MODEL.PROPOSAL_GENERATOR.NAME", "RPN");
    require_default("MODEL.LOAD_PROPOSALS", "false");
    require_default("TEST.AUG.ENABLED", "false");
  }

  void input() {
    is_bgr_ = choose("INPUT.FORMAT", "BGR", {{"BGR", "BGR"}, {"RGB", "RGB"}}) == "BGR";
    carry("INPUT.MAX_SIZE_TEST", "1333", "input.max_side");
    carry("INPUT.MIN_SIZE_TEST", "800", "input.short_side");
    carry("MODEL.PIXEL_MEAN", "[103.53, 116.28, 123.675]", "input.mean", 1.0 / 255);
    carry("MODEL.PIXEL_STD", "[1, 1, 1]", "input.std", 1.0 / 255);
  }

  void backbone() {
    const std::string at = "MODEL.RESNETS.";
    const std::string depth = settings_.get(at + "DEPTH", "50");
    carry(at + "STEM_OUT_CHANNELS", "64", "model.width");
    const auto times_width = [&](double factor) { return fmt::format("{}", factor * config_.model.width); };
    const bool has_bottlenecks = depth != "18" && depth != "34";
    require(at + "RES2_OUT_CHANNELS", "256", times_width(has_bottlenecks ? 4 : 1));
    if (choose(at + "NUM_GROUPS", "1", {{"1", "ResNet"}, {"32", "ResNeXt"}}) == "ResNeXt") {
      carry(at + "DEPTH", "50", {{"50", "resnext50_32x4d"}, {"101", "resnext101_32x8d"}}, "model.backbone");
      require(at + "WIDTH_PER_GROUP", "64", times_width((depth == "50" ? 2.0 : 4.0) / 32));
    } else {
      set("model.backbone", "resnet" + depth, at + "DEPTH", "50");
      if (has_bottlenecks) require(at + "WIDTH_PER_GROUP", "64", times_width(1));
    }
    if (has_bottlenecks) carry(at + "STRIDE_IN_1X1", "true", "model.stride_in_1x1");
    require_default(at + "RES5_DILATION", "1");
    require_default(at + "DEFORM_ON_PER_STAGE", "[false, false, false, false]");
    carry(at + "NORM", "FrozenBN", norms(), "model.norm");
    require_groups_of_32(config_.model.norm, at + "STEM_OUT_CHANNELS", config_.model.width);

    require("MODEL.FPN.IN_FEATURES", "[]", "[res2, res3, res4, res5]");
    require_default("MODEL.FPN.FUSE_TYPE", "sum");
    carry("MODEL.FPN.OUT_CHANNELS", "256", "model.fpn_channels");
    Choices optional = norms();
    optional[""] = "none";
    carry("MODEL.FPN.NORM", "", optional, "model.head_norm");
    require_groups_of_32(config_.model.head_norm, "MODEL.FPN.OUT_CHANNELS", config_.model.fpn_channels);
  }

  static Choices norms() {
    return {{"FrozenBN", "frozen"}, {"BN", "batch"},          {"SyncBN", "batch"},
            {"nnSyncBN", "batch"},  {"naiveSyncBN", "batch"}, {"GN", "group"}};
  }

  // Our group norm has fewer groups on fewer channels.
  void require_groups_of_32(Norm norm, const std::string& key, int channels) {
    if (norm == Norm::kGroup && channels < 64)
      refuse(key, std::to_string(channels), "must be at least 64 under GN");
  }

  void rpn() {
    const std::string at = "MODEL.RPN.", anchors = "MODEL.ANCHOR_GENERATOR.";
    require(at + "IN_FEATURES", "[res4]", "[p2, p3, p4, p5, p6]");
    require_default(at + "HEAD_NAME", "StandardRPNHead");
    require_default(at + "BBOX_REG_WEIGHTS", "[1, 1, 1, 1]");
    carry(at + "CONV_DIMS", "[-1]", {{"[-1]", "1"}, {"[-1, -1]", "2"}, {"[-1, -1, -1]", "3"}},
          "model.rpn_convolutions");
    carry(at + "PRE_NMS_TOPK_TEST", "6000", "test.proposals.top_per_level");
    carry(at + "POST_NMS_TOPK_TEST", "1000", "test.proposals.count");
    carry(at + "NMS_THRESH", "0.7", "test.proposals.nms_iou");
    require_default("MODEL.PROPOSAL_GENERATOR.MIN_SIZE", "0");

    require_default(anchors + "NAME", "DefaultAnchorGenerator");
    require_default(anchors + "OFFSET", "0");
    const std::string sizes = "[[32, 64, 128, 256, 512]]", ratios = "[[0.5, 1, 2]]";
    std::vector<std::string> levels = settings_.items(anchors + "SIZES", sizes);
    const auto is_one_size = [](const std::string& level) {
      return level.starts_with('[') && !contains(level, ",");
    };
    if (levels.size() == 5 && std::ranges::all_of(levels, is_one_size)) {
      for (std::string& level : levels) level = level.substr(1, level.size() - 2);
      set("model.anchors.sizes", join(levels, ","), anchors + "SIZES", sizes);
    } else {
      refuse(anchors + "SIZES", settings_.get(anchors + "SIZES", sizes),
             "must have one size for each of five levels");
    }
    levels = settings_.items(anchors + "ASPECT_RATIOS", ratios);
    if (!levels.empty() && !levels.front().starts_with('[')) levels = {join(levels, ",")};
    if (!levels.empty() && std::ranges::count(levels, levels.front()) == std::ssize(levels)) {
      set("model.anchors.ratios", levels.front(), anchors + "ASPECT_RATIOS", ratios);
    } else {
      refuse(anchors + "ASPECT_RATIOS", settings_.get(anchors + "ASPECT_RATIOS", ratios),
             "must be one list for all levels");
    }
  }

  void box_head() {
    const std::string at = "MODEL.ROI_BOX_HEAD.", heads = "MODEL.ROI_HEADS.";
    require(heads + "IN_FEATURES", "[res4]", "[p2, p3, p4, p5]");
    require(at + "NAME", "", "FastRCNNConvFCHead");
    require_default(at + "USE_SIGMOID_CE", "false");
    const Choices kinds{{"StandardROIHeads", "single"}, {"CascadeROIHeads", "cascade"}};
    if (choose(heads + "NAME", "Res5ROIHeads", kinds) == "cascade") {
      const std::string two = "[[10, 10, 5, 5], [20, 20, 10, 10]", three = two + ", [30, 30, 15, 15]]";
      carry("MODEL.ROI_BOX_CASCADE_HEAD.BBOX_REG_WEIGHTS", three, {{two + "]", "2"}, {three, "3"}},
            "model.box_stages");
    } else {
      require_default(at + "BBOX_REG_WEIGHTS", "[10, 10, 5, 5]");
    }
    carry(at + "CLS_AGNOSTIC_BBOX_REG", "false", "model.class_agnostic_boxes");
    carry(at + "POOLER_RESOLUTION", "14", "model.pooling.size");
    carry(at + "POOLER_SAMPLING_RATIO", "0", "model.pooling.sampling_ratio");
    carry(at + "POOLER_TYPE", "ROIAlignV2", {{"ROIAlignV2", "true"}, {"ROIAlign", "false"}},
          "model.pooling.aligned");
    carry(at + "FC_DIM", "1024", "model.head_channels");
    carry(at + "NUM_CONV", "0", "model.head_convolutions");
    require(at + "NUM_FC", "0", config_.model.head_convolutions > 0 ? "1" : "2");
    if (config_.model.head_convolutions > 0) {
      require(at + "CONV_DIM", "256", std::to_string(config_.model.fpn_channels));
      require(at + "NORM", "", settings_.get("MODEL.FPN.NORM", ""));
    }
    carry(heads + "SCORE_THRESH_TEST", "0.05", "test.min_score");
    carry(heads + "NMS_THRESH_TEST", "0.5", "test.nms_iou");
    carry("TEST.DETECTIONS_PER_IMAGE", "100", "test.max_detections");
  }

  void require_pooling_of_box_head(const std::string& at) {
    for (const auto& [key, fallback] :
         {std::pair{"POOLER_TYPE", "ROIAlignV2"}, {"POOLER_SAMPLING_RATIO", "0"}})
      require(at + key, fallback, settings_.get(std::string("MODEL.ROI_BOX_HEAD.") + key, fallback));
  }

  void mask_head() {
    const std::string at = "MODEL.ROI_MASK_HEAD.";
    config_.model.masks = true;
    require_default(at + "NAME", "MaskRCNNConvUpsampleHead");
    require(at + "NORM", "", settings_.get("MODEL.FPN.NORM", ""));
    require_pooling_of_box_head(at);
    carry(at + "POOLER_RESOLUTION", "14", "model.mask_head.size", 2);
    carry(at + "CONV_DIM", "256", "model.mask_head.channels");
    carry(at + "NUM_CONV", "0", "model.mask_head.convolutions");
    require_groups_of_32(config_.model.head_norm, at + "CONV_DIM", config_.model.mask_head.channels);
  }

  void keypoint_head() {
    const std::string at = "MODEL.ROI_KEYPOINT_HEAD.", widths = "[512, 512, 512, 512, 512, 512, 512, 512]";
    config_.model.keypoints = true;
    require_default(at + "NAME", "KRCNNConvDeconvUpsampleHead");
    require_pooling_of_box_head(at);
    carry(at + "POOLER_RESOLUTION", "14", "model.keypoint_head.size", 4);
    const std::vector<std::string> layers = settings_.items(at + "CONV_DIMS", widths);
    if (!layers.empty() && std::ranges::count(layers, layers.front()) == std::ssize(layers)) {
      set("model.keypoint_head.channels", layers.front(), at + "CONV_DIMS", widths);
      set("model.keypoint_head.convolutions", std::to_string(layers.size()), at + "CONV_DIMS", widths);
    } else {
      refuse(at + "CONV_DIMS", settings_.get(at + "CONV_DIMS", widths), "must have layers of one width");
    }
    const std::string points = settings_.get(at + "NUM_KEYPOINTS", "17");
    const int64_t count = parse_integer(points).value_or(0);
    if (count < 1 || count > kMaxKeypoints)
      return refuse(at + "NUM_KEYPOINTS", points, fmt::format("must be from 1 to {}", kMaxKeypoints));
    config_.model.skeleton = assumed_skeleton(static_cast<int>(count));
    if (!settings_.items("TEST.KEYPOINT_OKS_SIGMAS", "[]").empty())
      carry("TEST.KEYPOINT_OKS_SIGMAS", "[]", "model.skeleton.sigmas");
  }

  const Detectron2Settings& settings_;
  Config config_;
  bool is_bgr_ = false;
  std::vector<std::string> refusals_;
};

}  // namespace

Detectron2Config from_detectron2(const Detectron2Settings& settings) {
  constexpr int64_t kMostClasses = 100'000;
  const std::string classes = settings.get("MODEL.ROI_HEADS.NUM_CLASSES", "80");
  const int64_t count = parse_integer(classes).value_or(0);
  if (count < 1 || count > kMostClasses) {
    throw InputError("{}: MODEL.ROI_HEADS.NUM_CLASSES is {}, but must be from 1 to {}", settings.origin(),
                     printable(classes), kMostClasses);
  }
  const std::string data = settings.get("DATASETS.TRAIN", "[]");
  return {.config = Translator(settings).run(),
          .class_count = static_cast<int>(count),
          .reads_bgr = settings.get("INPUT.FORMAT", "BGR") == "BGR",
          .has_one_mask = settings.get("MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK", "false") == "true",
          .is_of_coco = count == 80 ? data.starts_with("[coco_20")
                                    : count == 1 && data.starts_with("[keypoints_coco_20")};
}

}  // namespace frcnn
