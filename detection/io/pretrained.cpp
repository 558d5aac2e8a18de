#include "detection/io/pretrained.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/hub.h"
#include "detection/io/model_file.h"
#include "detection/io/torch_file.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

enum class Part { kBackbone, kAllButClassLayers, kAll };

struct Source {
  TensorMap tensors;
  Part part = Part::kAll;
};

fs::path locate(const std::string& weights) {
  std::error_code ignored;
  if (fs::exists(weights, ignored)) return weights;
  if (!is_hub_id(weights)) {
    throw InputError(
        "model.weights: there is no file '{}', nor is that a Hugging Face id (OWNER/NAME) or `none`",
        weights);
  }
  const std::string both =
      fmt::format("model.weights: there is no file '{}', and as a Hugging Face id", weights);
  try {
    return fetch_hub_weights(weights);
  } catch (const InputError& error) {
    throw InputError("{} it cannot be fetched: {}", both, error.what());
  } catch (const RunError& error) {
    throw RunError("{} it cannot be fetched: {}", both, error.what());
  }
}

Source from_model(Model model, const ModelOptions& options, const std::vector<ClassInfo>& classes) {
  if (model.config.model.norm_epsilon != options.norm_epsilon) {
    log_warning("{} was made with model.norm_epsilon={:g}, and this config has {:g}", options.weights,
                model.config.model.norm_epsilon, options.norm_epsilon);
  }
  const bool same = std::ranges::equal(model.classes, classes, {}, &ClassInfo::name, &ClassInfo::name);
  return {std::move(model.weights), same ? Part::kAll : Part::kAllButClassLayers};
}

// A state dict names no classes, so their number has to decide.
Source from_state_dict(ForeignWeights weights, const std::vector<ClassInfo>& classes) {
  if (weights.class_columns == 0) return {std::move(weights.tensors), Part::kBackbone};
  const bool same = weights.class_columns == 1 + std::ssize(classes);
  return {std::move(weights.tensors), same ? Part::kAll : Part::kAllButClassLayers};
}

Source read_source(const ModelOptions& options, const std::vector<ClassInfo>& classes) {
  const fs::path path = locate(options.weights);
  if (!is_torch_file(path) && is_model_file(read_safetensors_header(path))) {
    return from_model(read_model(path), options, classes);
  }
  ForeignWeights weights = read_foreign_weights(path);
  if (options.norm == Norm::kFrozen) warn_of_coco_epsilon(weights, options.norm_epsilon);
  return from_state_dict(std::move(weights), classes);
}

}  // namespace

TensorMap load_pretrained(const ModelOptions& options, const std::vector<ClassInfo>& classes) {
  if (options.weights == "none") return {};
  Source source = read_source(options, classes);
  std::vector<TensorSpec> specs = list_tensors(describe_network(options, static_cast<int>(classes.size())));
  if (source.part == Part::kBackbone) {
    std::erase_if(specs, [](const TensorSpec& spec) { return !is_backbone_tensor(spec.name); });
  } else if (source.part == Part::kAllButClassLayers) {
    std::erase_if(specs, [](const TensorSpec& spec) { return is_class_tensor(spec.name); });
    std::erase_if(source.tensors, [](const auto& entry) { return is_class_tensor(entry.first); });
  }
  if (const std::string mismatch = find_mismatch(source.tensors, specs); !mismatch.empty()) {
    throw InputError(
        "model.weights: {} does not fit: {}.\nSet model.backbone, model.norm and the model's sizes to "
        "those of the weights, or model.weights=none",
        options.weights, mismatch);
  }
  if (source.part == Part::kAllButClassLayers) {
    log_info("{} has other classes, so the class layers start anew", options.weights);
  }
  return std::move(source.tensors);
}

}  // namespace frcnn
