#include "detection/io/pretrained.h"

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/dataset/keypoints.h"
#include "detection/config/limits.h"
#include "detection/heads/keypoint_head.h"
#include "detection/heads/mask_head.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/model_source.h"
#include "detection/network/backbones/backbones.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

// A state dict has neither class names nor a config.
struct Pretrained : ForeignWeights {
  std::vector<std::string> classes;
  std::optional<Config> config;
};

std::string imagenet_weights(const ModelOptions& options) {
  const std::vector<BackboneName> all = list_backbones();
  return std::string(std::ranges::find(all, options.backbone, &BackboneName::name)->imagenet);
}

Pretrained read_pretrained(const std::string& weights, const char* role) {
  if (weights == "none") return {};
  const ModelSource source = ModelSource::find(weights, role);
  if (!source.holds_model()) return {read_foreign_weights(source.file)};
  Model model = source.read();
  const int num_classes = 1 + static_cast<int>(model.classes.size());
  return {ForeignWeights{.tensors = std::move(model.weights), .num_classes = num_classes},
          class_names(model.classes), model.config};
}

void warn_of_epsilon(const Pretrained& source, const ModelOptions& options) {
  if (source.config && source.config->model.norm_epsilon != options.norm_epsilon) {
    log_warning("{} was made with model.norm_epsilon={:g}, and this config has {:g}", options.weights,
                source.config->model.norm_epsilon, options.norm_epsilon);
  }
}

// By the convolutions alone, since the norm is the user's to choose.
std::string backbone_of(const Pretrained& source, ModelOptions options) {
  std::string deepest = options.backbone;  // A ResNet-34 holds every tensor of a ResNet-18.
  for (const BackboneName& backbone : list_backbones()) {
    options.backbone = backbone.name;
    const auto is_there = [&](const TensorSpec& spec) {
      if (spec.role != TensorRole::kWeight || !is_backbone_tensor(spec.name)) return true;
      return source.tensors.contains(spec.name) && source.tensors.at(spec.name).shape == spec.shape;
    };
    if (std::ranges::all_of(list_tensors(describe_network(options, 1)), is_there)) deepest = options.backbone;
  }
  return deepest;
}

void infer_architecture(ModelOptions& options, const Pretrained& source) {
  options.backbone = backbone_of(source, options);
  if (source.num_classes == 0) return;
  const auto side = [&](const std::string& layer, size_t axis) {
    const auto found = source.tensors.find(layer + ".weight");
    return found != source.tensors.end() && axis < found->second.shape.size()
               ? static_cast<int>(found->second.shape[axis])
               : 0;
  };
  const auto predictor = [](int stage) {
    return "roi_heads.box_predictor" + (stage > 1 ? std::to_string(stage) : "");
  };
  if (const int channels = side("rpn.head.conv.0.0", 0); channels > 0) options.fpn_channels = channels;
  if (side("backbone.fpn.layer_blocks.0.0", 0) > 0)
    options.head_channels = side(predictor(1) + ".cls_score", 1);
  options.box_stages = 1;
  while (side(predictor(options.box_stages + 1) + ".cls_score", 0) > 0) ++options.box_stages;
  options.class_agnostic_boxes = side(predictor(options.box_stages) + ".bbox_pred", 0) == 4;
  options.anchors.fits_data = false;
  options.pooling.margin = 0;
  if (const int points = source.keypoint_count(); points > 0) {
    options.keypoints = true;
    options.skeleton = assumed_skeleton(points);
    options.keypoint_head = {.channels = side(kHeatmapLayer, 0), .convolutions = 0};
    while (side(fmt::format("roi_heads.keypoint_head.{}", 2 * options.keypoint_head.convolutions), 0) > 0)
      ++options.keypoint_head.convolutions;
  }
  if (!source.has_head(kMaskHeadPrefix)) return;
  options.masks = true;
  const int mask_channels = side("roi_heads.mask_predictor.conv5_mask", 1);
  if (mask_channels == 0) return;  // The check of the tensors then names those that are missing.
  options.mask_head = {.channels = mask_channels, .convolutions = 0};
  while (side(fmt::format("roi_heads.mask_head.{}.0", options.mask_head.convolutions), 0) > 0)
    ++options.mask_head.convolutions;
}

// Only frozen norms can do without an epsilon. `chosen` has the norms that the user's keys lead to.
void take_zero_epsilon(ModelOptions& options, const ModelOptions& chosen) {
  if (!chosen.backbone_has(Norm::kFrozen) || chosen.head_norm == Norm::kBatch ||
      chosen.head_norm == Norm::kGroup)
    return;
  options.norm = chosen.norm;
  options.head_norm = chosen.head_norm;
  options.norm_epsilon = 0;
}

// Frozen and live batch norms have the same tensors, so which of the two it is stays the recipe's choice.
Norm suited_norm(Norm recipe, Norm trained) {
  const auto is_batch_norm = [](Norm norm) { return norm == Norm::kFrozen || norm == Norm::kBatch; };
  return is_batch_norm(recipe) && is_batch_norm(trained) ? recipe : trained;
}

// A model of ours says how it was built and how it sees images. `given` are the user's keys, which come
// later.
void inherit_config(Config& config, const Pretrained& source, const std::set<std::string>& given) {
  const Config recipe = config;
  config.model = source.config->model;
  config.model.weights = recipe.model.weights;
  config.model.classes_from = recipe.model.classes_from;
  config.model.frozen_stages = recipe.model.frozen_stages;
  config.model.stochastic_depth = recipe.model.stochastic_depth;
  config.model.anchors.fits_data = false;
  if (!config.model.masks) config.model.mask_head = recipe.model.mask_head;
  if (!config.model.keypoints) config.model.keypoint_head = recipe.model.keypoint_head;
  // New names would not fit the rest.
  if (!config.model.keypoints || given.contains("model.skeleton.names"))
    config.model.skeleton = recipe.model.skeleton;
  config.model.norm = suited_norm(recipe.model.norm, config.model.norm);
  config.model.head_norm = suited_norm(recipe.model.head_norm, config.model.head_norm);
  // An epsilon of 0 serves frozen norms alone.
  if (config.model.norm_epsilon == 0 && config.model.norm != Norm::kFrozen)
    config.model.norm_epsilon = recipe.model.norm_epsilon;

  config.input = source.config->input;
  // A model of 8-bit images records 16, and leaves the depth of new data open.
  if (config.input.bit_depth == 16) config.input.bit_depth = recipe.input.bit_depth;
  // Where the user sets one side, the other must not get in its way.
  if (given.contains("input.short_side"))
    config.input.max_side = std::max(config.input.max_side, recipe.input.max_side);
  if (given.contains("input.max_side"))
    config.input.short_side = std::min(config.input.short_side, recipe.input.short_side);
  keep_higher_limits(config, source.config->test);
}

void require_fit(const Pretrained& source, ModelOptions options) {
  if (options.weights == "none") return;
  options.skeleton = assumed_skeleton(source.keypoint_count());
  std::vector<TensorSpec> specs =
      list_tensors(describe_network(options, std::max(0, source.num_classes - 1)));
  if (source.num_classes == 0)
    std::erase_if(specs, [](const TensorSpec& spec) { return !is_backbone_tensor(spec.name); });
  for (const OptionalHead& head : kOptionalHeads) {
    if (!source.has_head(head.prefix))
      std::erase_if(specs, [&](const TensorSpec& spec) { return spec.name.starts_with(head.prefix); });
  }
  if (const std::string mismatch = find_mismatch(source.tensors, specs); !mismatch.empty()) {
    if (options.weights == "coco" || options.weights == "coco-masks")
      throw InputError("model.weights={} does not fit this config: {}.\nStart from the config r50_coco",
                       options.weights, mismatch);
    throw InputError(
        "model.weights: {} does not fit: {}.\nSet model.backbone, model.norm and the model's sizes to "
        "those of the weights, or model.weights=none",
        options.weights, mismatch);
  }
}

// For each class, its index among the source's by its own name or by model.classes_from, or -1.
std::vector<int> known_classes_of(const Pretrained& source, const ModelOptions& options,
                                  const std::vector<std::string>& classes) {
  if (source.classes.empty() && !options.classes_from.empty()) {
    throw InputError("model.classes_from needs a detector with class names, which model.weights={} is not",
                     options.weights);
  }
  std::vector<std::string> ours;
  std::vector<std::string> theirs;
  for (const auto& [name, known] : options.classes_from) {
    ours.push_back(name);
    theirs.push_back(known);
  }
  const std::vector<int> labels = require_classes(ours, classes, "model.classes_from", "the dataset");
  const std::vector<int> chosen =
      require_classes(theirs, source.classes, "model.classes_from", options.weights);
  std::vector<int> indices = match_names(classes, source.classes);
  for (size_t index = 0; index < labels.size(); ++index) indices[labels[index]] = chosen[index];
  return indices;
}

// For the background and each class, its label in the source, or -1. Without names, their number has to
// decide.
std::vector<int> labels_in_source(const Pretrained& source, const ModelOptions& options,
                                  const std::vector<ClassInfo>& classes) {
  const bool goes_by_number = source.classes.empty() && source.num_classes == 1 + std::ssize(classes);
  std::vector<int> labels{0};
  for (const int index : known_classes_of(source, options, class_names(classes))) {
    const int by_name = index < 0 ? -1 : 1 + index;
    labels.push_back(goes_by_number ? static_cast<int>(labels.size()) : by_name);
  }
  // The background means something only beside a class.
  if (std::ranges::max(labels) == 0) labels.front() = -1;
  return labels;
}

struct Heatmaps {
  HostTensor weight;        // [channels, points, 4, 4]
  std::vector<int> points;  // for each of ours, its index there or -1
};

// Takes the last layer of the keypoint head out of `source`, unless its points are ours.
std::optional<Heatmaps> take_other_heatmaps(Pretrained& source, const ModelOptions& options) {
  const int count = source.keypoint_count();
  if (count == 0) return std::nullopt;
  const Skeleton theirs = source.config ? source.config->model.shapes().skeleton : assumed_skeleton(count);
  const std::vector<int> points = match_keypoints(options.shapes().skeleton.names, theirs.names);
  if (points == theirs.points_of({})) return std::nullopt;
  log_info("{} knows {} of the {} keypoints; the others start anew", options.weights,
           std::ssize(points) - std::ranges::count(points, -1), points.size());
  source.tensors.erase(std::string(kHeatmapLayer) + ".bias");
  return Heatmaps{std::move(source.tensors.extract(std::string(kHeatmapLayer) + ".weight").mapped()), points};
}

void copy_heatmaps(const Heatmaps& from, HostTensor& to) {
  const auto channels = static_cast<int>(from.weight.shape.at(0)),
             count = static_cast<int>(from.weight.shape.at(1));
  std::vector<int> kernels;
  for (int channel = 0; channel < channels; ++channel) {
    for (const int point : from.points) kernels.push_back(point < 0 ? -1 : channel * count + point);
  }
  copy_class_weights(from.weight, channels * count, kernels, to);
}

}  // namespace

StartingWeights starting_weights(const ModelOptions& options, const std::vector<ClassInfo>& classes,
                                 uint64_t seed) {
  Pretrained source = read_pretrained(
      options.weights == "imagenet" ? imagenet_weights(options) : options.weights, "model.weights");
  warn_of_epsilon(source, options);
  source.drop_unused_heads(options);
  require_fit(source, options);
  for (const OptionalHead& head : kOptionalHeads) {
    if (options.*head.is_used && source.num_classes > 0 && !source.has_head(head.prefix))
      log_info("{} has no {} head, so that starts anew", options.weights, head.name);
  }
  const std::vector<int> labels = labels_in_source(source, options, classes);
  const Network network = describe_network(options, static_cast<int>(classes.size()));
  const TensorMap by_class = take_class_tensors(source.tensors, network);

  const std::optional<Heatmaps> heatmaps = take_other_heatmaps(source, options);
  StartingWeights start{.knows_a_class = labels.front() == 0};
  for (const auto& [name, tensor] : source.tensors) start.pretrained.insert(name);
  start.tensors = initial_weights(network, std::move(source.tensors), seed);
  if (heatmaps) copy_heatmaps(*heatmaps, start.tensors.at(std::string(kHeatmapLayer) + ".weight"));
  const auto new_classes = std::count(labels.begin() + 1, labels.end(), -1);
  for (const auto& [name, tensor] : by_class) {
    copy_class_weights(tensor, source.num_classes, labels, start.tensors.at(name));
    if (new_classes == 0) start.pretrained.insert(name);
  }
  if (source.num_classes > 0 && new_classes > 0) {
    log_info("{} knows {} of the {} classes; the others start anew", options.weights,
             std::ssize(classes) - new_classes, classes.size());
  }
  return start;
}

Recipe load_config_for_weights(const std::string& name_or_path, const std::vector<std::string>& overrides,
                               const std::string& weights) {
  if (name_or_path.empty())
    throw InputError("the name of the config is empty; give a file or a shipped config");
  const ConfigLayers layers(name_or_path, overrides);
  Config base = layers.shipped();
  Recipe asked = layers.on_top_of(base);
  const std::string& named = weights.empty() ? asked.config.model.weights : weights;
  if (named == base.model.weights || named == "none" || named == "imagenet") return asked;
  const Pretrained source = read_pretrained(named, weights.empty() ? "model.weights" : "WEIGHTS");
  if (source.config) {
    inherit_config(base, source, asked.given);
  } else {
    infer_architecture(base.model, source);
    if (has_zero_epsilon(source)) take_zero_epsilon(base.model, asked.config.model);
  }
  Recipe suited = layers.on_top_of(base);
  const std::vector<KeyValue> before = list_keys(asked.config), after = list_keys(suited.config);
  for (size_t index = 0; index < after.size(); ++index) {
    if (after[index].value != before[index].value)
      log_info("{} is {}, as in {}", after[index].key, after[index].value, named);
  }
  return suited;
}

}  // namespace frcnn
