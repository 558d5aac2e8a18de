#include "detection/io/detectron2.h"

#include <algorithm>
#include <numeric>
#include <regex>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/config/detectron2.h"
#include "detection/heads/detector.h"
#include "detection/io/foreign_classes.h"
#include "detection/io/foreign_weights.h"
#include "detection/network/backbones/backbones.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

// The name of one of our layers in detectron2. Its norm is NAME.norm there.
std::string their_name(const std::string& ours, const ModelOptions& model) {
  std::smatch found;
  const auto is = [&](const char* pattern) { return std::regex_match(ours, found, std::regex(pattern)); };
  const auto number = [&](int group) { return std::stoi(found.str(group)); };
  if (is_backbone_tensor(ours)) return "backbone.bottom_up." + resnet_layer_in_detectron2(ours);
  if (is(R"(backbone.fpn.(inner|layer)_blocks.(\d).0)"))
    return fmt::format("backbone.fpn_{}{}", found.str(1) == "inner" ? "lateral" : "output", number(2) + 2);
  const std::string rpn = "proposal_generator.rpn_head.";
  if (is(R"(rpn.head.conv.(\d).0)"))
    return rpn + (model.rpn_convolutions > 1 ? "conv.conv" + found.str(1) : "conv");
  if (is("rpn.head.cls_logits")) return rpn + "objectness_logits";
  if (is("rpn.head.bbox_pred")) return rpn + "anchor_deltas";
  if (is(R"((roi_heads.box_[a-z]+)(\d?).(?:(fc)(\d)|(\d)(.0)?|(\w+)))")) {
    const std::string stage =
        model.has_cascade() ? fmt::format(".{}", found.length(2) > 0 ? number(2) - 1 : 0) : "";
    const std::string layer = found[3].matched   ? fmt::format("fc{}", number(4) - 5)
                              : found[6].matched ? "conv" + std::to_string(number(5) + 1)
                              : found[5].matched ? "fc1"
                                                 : found.str(7);
    return found.str(1) + stage + "." + layer;
  }
  if (is(R"(roi_heads.mask_head.(\d).0)"))
    return fmt::format("roi_heads.mask_head.mask_fcn{}", number(1) + 1);
  if (is("roi_heads.mask_predictor.conv5_mask")) return "roi_heads.mask_head.deconv";
  if (is("roi_heads.mask_predictor.mask_fcn_logits")) return "roi_heads.mask_head.predictor";
  if (is(R"(roi_heads.keypoint_head.(\d+))"))
    return fmt::format("roi_heads.keypoint_head.conv_fcn{}", number(1) / 2 + 1);
  if (is("roi_heads.keypoint_predictor.kps_score_lowres")) return "roi_heads.keypoint_head.score_lowres";
  throw RunError("detectron2 has no layer like '{}'", ours);
}

// Buffers that the config determines or that inference does not read, and heads that the config turns off.
bool is_needless(const std::string& name, const ModelOptions& model) {
  if (name.starts_with("roi_heads.mask_head.")) return !model.masks;
  if (name.starts_with("roi_heads.keypoint_head.")) return !model.keypoints;
  return name.ends_with(".num_batches_tracked") || name == "pixel_mean" || name == "pixel_std" ||
         name.starts_with("proposal_generator.anchor_generator.") || name.ends_with(".fed_loss_cls_weights");
}

// For our background and each class, its block of rows in their layer, or -1. Their background comes last,
// and has neither a box nor a mask.
std::vector<int> their_blocks(const Layer& layer, int class_count, bool has_one_mask) {
  std::vector<int> blocks(1 + class_count);
  std::iota(blocks.begin(), blocks.end(), -1);
  if (layer.name.ends_with("cls_score")) blocks.front() = class_count;
  if (layer.name.ends_with("mask_fcn_logits") && has_one_mask) std::fill(blocks.begin() + 1, blocks.end(), 0);
  return blocks;
}

class Converter {
 public:
  Converter(TensorMap theirs, std::string origin, const Detectron2Config& source)
      : theirs_(std::move(theirs)), origin_(std::move(origin)), source_(source) {}

  // Every tensor of theirs must find its place.
  TensorMap convert(const Network& network) {
    TensorMap ours;
    for (const TensorSpec& spec : list_tensors(network))
      ours[spec.name] = convert(spec, network.layers[spec.layer]);
    for (const char* name :
         {"roi_heads.mask_head.predictor.bias", "roi_heads.keypoint_head.score_lowres.bias"}) {
      if (theirs_.contains(name))
        log_warning("{}: its {} is left out, since the config turns it off", origin_, split(name, '.')[1]);
    }
    for (const auto& [name, tensor] : theirs_) {
      if (!is_needless(name, source_.config.model))
        fail(fmt::format("the config has no place for '{}'", printable(name)));
    }
    return ours;
  }

 private:
  HostTensor convert(const TensorSpec& spec, const Layer& layer) {
    const bool is_of_norm = spec.role != TensorRole::kWeight && spec.role != TensorRole::kBias;
    const std::string name = their_name(layer.name, source_.config.model) + (is_of_norm ? ".norm" : "") +
                             spec.name.substr(spec.name.rfind('.'));
    if (layer.per_class && !is_of_norm) {
      const std::vector<int> blocks = their_blocks(layer, source_.class_count, source_.has_one_mask);
      const int count = std::ranges::max(blocks) + 1;
      std::vector<int64_t> shape = spec.shape;
      shape.front() = shape.front() / std::ssize(blocks) * count;
      HostTensor tensor = zero_tensor(DType::kF32, spec.shape);
      copy_class_weights(take(name, shape), count, blocks, tensor);
      return tensor;
    }
    HostTensor tensor = take(name, spec.shape);
    if (source_.reads_bgr && spec.layer == 0 && spec.role == TensorRole::kWeight) {
      std::vector<int> kernels;
      for (int first = 0; first < 3 * layer.out_channels; first += 3)
        kernels.insert(kernels.end(), {first + 2, first + 1, first});
      copy_class_weights(HostTensor(tensor), 3 * layer.out_channels, kernels, tensor);
    }
    return tensor;
  }

  HostTensor take(const std::string& name, const std::vector<int64_t>& shape) {
    auto entry = theirs_.extract(name);
    if (!entry) fail(fmt::format("'{}' is missing", name));
    if (entry.mapped().shape != shape)
      fail(fmt::format("'{}' has the shape {}, where the config makes it {}", name,
                       shape_text(entry.mapped().shape), shape_text(shape)));
    return as_weight(std::move(entry.mapped()), name, origin_);
  }

  [[noreturn]] void fail(const std::string& reason) const {
    throw InputError(
        "{}: does not fit the config: {}.\nGive the config that it was trained with, which cfg.dump() "
        "returns",
        origin_, reason);
  }

  TensorMap theirs_;
  std::string origin_;
  const Detectron2Config& source_;
};

}  // namespace

Model import_detectron2(const fs::path& weights, const fs::path& config_file,
                        const std::vector<std::string>& overrides, const fs::path& classes_file) {
  const Detectron2Config source = from_detectron2(Detectron2Settings(config_file));
  Model model{.config = source.config};
  apply_overrides(model.config, overrides);
  model.config.model.anchors.fits_data = false;
  TensorMap theirs = read_state_dict(weights);
  if (!is_of_detectron2(theirs)) {
    throw InputError(
        "{}: holds no R-CNN under detectron2's names, though {} is a config of detectron2{}",
        weights.string(), config_file.string(),
        theirs.empty() ? "" : fmt::format("; its first tensor is '{}'", printable(theirs.begin()->first)));
  }
  ForeignWeights ours{Converter(std::move(theirs), weights.string(), source)
                          .convert(describe_network(source.config.model, source.class_count))};
  ours.drop_unused_heads(model.config.model);
  const std::string mismatch =
      find_mismatch(ours.tensors, list_tensors(describe_network(model.config.model, source.class_count)));
  if (!mismatch.empty())
    throw InputError("{}: does not fit the config after your changes: {}", weights.string(), mismatch);
  model.weights = std::move(ours.tensors);
  if (source.is_of_coco && classes_file.empty()) {
    model.classes = coco_classes();
    model.classes.resize(source.class_count);
  } else {
    model.classes = name_classes_from_zero(source.class_count, classes_file, model.config.data.encoding);
  }
  return model;
}

}  // namespace frcnn
