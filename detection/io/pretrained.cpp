#include "detection/io/pretrained.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "detection/config/limits.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/model_source.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

constexpr int kBackboneCount = static_cast<int>(Backbone::kConvNextBase) + 1;

struct Source {
  TensorMap tensors;
  int columns = 0;  // a detector's classes and its background; 0 for an image classifier
  // A state dict has neither of these.
  std::vector<std::string> classes;
  std::optional<ModelOptions> options;
  InputOptions input;
  TestOptions test;
  bool has_zero_epsilon = false;  // of a state dict
};

// What `imagenet` stands for. Saved configs rely on it, so an entry never changes.
std::string published_weights(const ModelOptions& options) {
  constexpr std::array kInOrderOfBackbone{
      "resnet18.a1_in1k",          "resnet34.a1_in1k",       "resnet50.a1_in1k",
      "resnet101.a1_in1k",         "resnet152.a1_in1k",      "resnext50_32x4d.a1_in1k",
      "resnext101_32x8d.tv2_in1k", "convnext_atto.d2_in1k",  "convnext_femto.d1_in1k",
      "convnext_pico.d1_in1k",     "convnext_nano.d1h_in1k", "convnext_tiny.fb_in1k",
      "convnext_small.fb_in1k",    "convnext_base.fb_in1k"};
  static_assert(kInOrderOfBackbone.size() == kBackboneCount);
  return std::string("timm/") + kInOrderOfBackbone.at(static_cast<size_t>(options.backbone));
}

Source read_source(const std::string& weights, const char* role) {
  if (weights == "none") return {};
  const ModelSource source = ModelSource::find(weights, role);
  if (!source.holds_model()) {
    ForeignWeights foreign = read_foreign_weights(source.file);
    const bool is_zero = has_zero_epsilon(foreign);
    return {
        .tensors = std::move(foreign.tensors), .columns = foreign.class_columns, .has_zero_epsilon = is_zero};
  }
  Model model = source.read();
  return {std::move(model.weights),   1 + static_cast<int>(model.classes.size()),
          class_names(model.classes), model.config.model,
          model.config.input,         model.config.test};
}

void warn_of_epsilon(const Source& source, const ModelOptions& options) {
  if (source.options && source.options->norm_epsilon != options.norm_epsilon) {
    log_warning("{} was made with model.norm_epsilon={:g}, and this config has {:g}", options.weights,
                source.options->norm_epsilon, options.norm_epsilon);
  }
}

// By the convolutions alone, since the norm is the user's to choose.
std::optional<Backbone> backbone_of(const Source& source, ModelOptions options) {
  std::optional<Backbone> deepest;  // A ResNet-34 holds every tensor of a ResNet-18.
  for (int index = 0; index < kBackboneCount; ++index) {
    options.backbone = static_cast<Backbone>(index);
    const auto is_there = [&](const TensorSpec& spec) {
      if (spec.role != TensorRole::kWeight || !is_backbone_tensor(spec.name)) return true;
      return source.tensors.contains(spec.name) && source.tensors.at(spec.name).shape == spec.shape;
    };
    if (std::ranges::all_of(list_tensors(describe_network(options, 1)), is_there)) deepest = options.backbone;
  }
  return deepest;
}

void take_sizes(ModelOptions& options, const Source& source) {
  options.backbone = backbone_of(source, options).value_or(options.backbone);
  if (source.columns == 0) return;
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
}

// Only frozen norms can do without an epsilon. `chosen` has the norms that the user's keys lead to.
void take_zero_epsilon(ModelOptions& options, const ModelOptions& chosen) {
  if (!chosen.has_frozen_norm() || chosen.head_norm == Norm::kBatch || chosen.head_norm == Norm::kGroup)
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
void take_description(Config& config, const Source& source, const std::set<std::string>& given) {
  const Config recipe = config;
  config.model = *source.options;
  config.model.weights = recipe.model.weights;
  config.model.classes_from = recipe.model.classes_from;
  config.model.frozen_stages = recipe.model.frozen_stages;
  config.model.stochastic_depth = recipe.model.stochastic_depth;
  config.model.anchors.fits_data = false;
  config.model.norm = suited_norm(recipe.model.norm, config.model.norm);
  config.model.head_norm = suited_norm(recipe.model.head_norm, config.model.head_norm);
  // An epsilon of 0 serves frozen norms alone.
  if (config.model.norm_epsilon == 0 && config.model.norm != Norm::kFrozen)
    config.model.norm_epsilon = recipe.model.norm_epsilon;

  config.input = source.input;
  // A model of 8-bit images records 16, and leaves the depth of new data open.
  if (config.input.bit_depth == 16) config.input.bit_depth = recipe.input.bit_depth;
  // Where the user sets one side, the other must not get in its way.
  if (given.contains("input.short_side"))
    config.input.max_side = std::max(config.input.max_side, recipe.input.max_side);
  if (given.contains("input.max_side"))
    config.input.short_side = std::min(config.input.short_side, recipe.input.short_side);
  keep_higher_limits(config, source.test);
}

void require_fit(const Source& source, const ModelOptions& options) {
  if (options.weights == "none") return;
  std::vector<TensorSpec> specs = list_tensors(describe_network(options, std::max(0, source.columns - 1)));
  if (source.columns == 0)
    std::erase_if(specs, [](const TensorSpec& spec) { return !is_backbone_tensor(spec.name); });
  if (const std::string mismatch = find_mismatch(source.tensors, specs); !mismatch.empty()) {
    if (options.weights == "coco")
      throw InputError("model.weights=coco does not fit this config: {}.\nStart from the config r50_coco",
                       mismatch);
    throw InputError(
        "model.weights: {} does not fit: {}.\nSet model.backbone, model.norm and the model's sizes to "
        "those of the weights, or model.weights=none",
        options.weights, mismatch);
  }
}

// For each class, its index among the source's by its own name or by model.classes_from, or -1.
std::vector<int> known_classes_of(const Source& source, const ModelOptions& options,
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

// For the background and each class, its column in the source, or -1. Without names, their number has to
// decide.
std::vector<int> known_columns(const Source& source, const ModelOptions& options,
                               const std::vector<ClassInfo>& classes) {
  const bool goes_by_number = source.classes.empty() && source.columns == 1 + std::ssize(classes);
  std::vector<int> columns{0};
  for (const int index : known_classes_of(source, options, class_names(classes))) {
    const int by_name = index < 0 ? -1 : 1 + index;
    columns.push_back(goes_by_number ? static_cast<int>(columns.size()) : by_name);
  }
  // The background means something only beside a class.
  if (std::ranges::max(columns) == 0) columns.front() = -1;
  return columns;
}

}  // namespace

StartingWeights starting_weights(const ModelOptions& options, const std::vector<ClassInfo>& classes,
                                 uint64_t seed) {
  Source source = read_source(options.weights == "imagenet" ? published_weights(options) : options.weights,
                              "model.weights");
  warn_of_epsilon(source, options);
  require_fit(source, options);
  const std::vector<int> columns = known_columns(source, options, classes);
  const Network network = describe_network(options, static_cast<int>(classes.size()));
  const TensorMap by_class = take_class_tensors(source.tensors, network);

  StartingWeights start{.knows_a_class = columns.front() == 0};
  for (const auto& [name, tensor] : source.tensors) start.pretrained.insert(name);
  start.tensors = initial_weights(network, std::move(source.tensors), seed);
  const auto new_classes = std::count(columns.begin() + 1, columns.end(), -1);
  for (const auto& [name, tensor] : by_class) {
    copy_columns(tensor, source.columns, columns, start.tensors.at(name));
    if (new_classes == 0) start.pretrained.insert(name);
  }
  if (source.columns > 0 && new_classes > 0) {
    log_info("{} knows {} of the {} classes; the others start anew", options.weights,
             std::ssize(classes) - new_classes, classes.size());
  }
  return start;
}

Config load_config_for_weights(const std::string& name_or_path, const std::vector<std::string>& overrides,
                               const std::string& weights, const ShippedHook& after_shipped) {
  std::string shipped_weights;
  std::optional<Source> source;
  std::set<std::string> given;
  ModelOptions chosen;
  const auto load = [&] {
    return load_config(name_or_path, overrides, [&](const std::string& name, Config& shipped) {
      shipped_weights = shipped.model.weights;
      if (source && source->options) {
        take_description(shipped, *source, given);
      } else if (source) {
        take_sizes(shipped.model, *source);
        if (source->has_zero_epsilon) take_zero_epsilon(shipped.model, chosen);
      }
      if (after_shipped) after_shipped(name, shipped);
    });
  };
  Config config = load();
  const std::string& named = weights.empty() ? config.model.weights : weights;
  if (named == shipped_weights || named == "none" || named == "imagenet") return config;
  source = read_source(named, weights.empty() ? "model.weights" : "WEIGHTS");
  given = config.given;
  chosen = config.model;
  Config suited = load();
  const std::vector<KeyValue> before = list_keys(config), after = list_keys(suited);
  for (size_t index = 0; index < after.size(); ++index) {
    if (after[index].value != before[index].value)
      log_info("{} is {}, as in {}", after[index].key, after[index].value, named);
  }
  return suited;
}

}  // namespace frcnn
