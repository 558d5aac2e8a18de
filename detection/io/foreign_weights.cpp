#include "detection/io/foreign_weights.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "detection/heads/keypoint_head.h"
#include "detection/heads/mask_head.h"
#include "detection/heads/rotated_head.h"
#include "detection/io/torch_file.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

// Those of DistributedDataParallel and torch.compile.
std::string without_wrappers(std::string name) {
  while (name.starts_with("module.") || name.starts_with("_orig_mod.")) name.erase(0, name.find('.') + 1);
  return name;
}

// Undoes the names before torchvision 0.13.
std::string current_name(std::string name) {
  const size_t last_dot = name.rfind('.');
  if (last_dot == std::string::npos) return name;
  const std::string layer = name.substr(0, last_dot);
  if (constexpr std::string_view kOld = "roi_heads.mask_head.mask_fcn"; layer.starts_with(kOld)) {
    if (const std::optional<int64_t> number = parse_integer(layer.substr(kOld.size())); number > 0)
      return fmt::format("roi_heads.mask_head.{}.0{}", *number - 1, name.substr(last_dot));
  }
  if (layer == "rpn.head.conv") name.insert(last_dot, ".0.0");
  if (layer.starts_with("backbone.fpn.") && std::ranges::count(layer, '.') == 3) name.insert(last_dot, ".0");
  return name;
}

}  // namespace

// The first version of the detector, with COCO's classes and frozen batch norms, which count no batches.
bool has_zero_epsilon(const ForeignWeights& weights) {
  const auto has_zero_variance = [](const auto& entry) {
    return entry.first.ends_with(".running_var") &&
           std::ranges::count(entry.second.template values<float>(), 0.0F) > 0;
  };
  return (weights.num_classes == kCocoNumClasses || weights.is_of_coco_people()) &&
         weights.tensors.contains("roi_heads.box_head.fc6.weight") && weights.batch_counters.empty() &&
         std::ranges::none_of(weights.tensors, has_zero_variance);
}

bool is_backbone_tensor(const std::string& name) { return name.starts_with(kBackbonePrefix); }

const std::array<OptionalHead, 3> kOptionalHeads{{{"mask", kMaskHeadPrefix, &ModelOptions::masks},
                                                  {"keypoint", kKeypointHeadPrefix, &ModelOptions::keypoints},
                                                  {"rotated", kRotatedHeadPrefix, &ModelOptions::rotated}}};

bool ForeignWeights::has_head(std::string_view prefix) const {
  return std::ranges::any_of(tensors, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void ForeignWeights::drop_unused_heads(const ModelOptions& options) {
  for (const OptionalHead& head : kOptionalHeads) {
    if (!(options.*head.is_used))
      std::erase_if(tensors, [&](const auto& entry) { return entry.first.starts_with(head.prefix); });
  }
}

bool ForeignWeights::is_of_coco_people() const {
  return num_classes == 2 && keypoint_count() == coco_person_skeleton().size();
}

int ForeignWeights::keypoint_count() const {
  const auto bias = tensors.find(std::string(kHeatmapLayer) + ".bias");
  return bias == tensors.end() ? 0 : static_cast<int>(bias->second.values<float>().size());
}

void require_valid_weights(const HostTensor& tensor, const std::string& name, const std::string& origin) {
  if (tensor.type != DType::kF32) return;
  const std::span values = tensor.values<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw InputError("{}: '{}' holds NaN or infinity", origin, name);
  if (name.ends_with(".running_var") && std::ranges::any_of(values, [](float value) { return value < 0; }))
    throw InputError("{}: '{}' holds a negative variance", origin, name);
}

HostTensor as_weight(HostTensor tensor, const std::string& name, const std::string& origin) {
  if (!is_floating(tensor.type)) {
    throw InputError("{}: '{}' holds integers; quantised weights are not supported", origin, name);
  }
  tensor = to_float32(std::move(tensor));
  require_valid_weights(tensor, name, origin);
  return tensor;
}

TensorMap read_state_dict(const fs::path& path) {
  TensorMap stored = is_torch_file(path) ? read_torch_file(path) : read_safetensors(path).tensors;
  TensorMap tensors;
  for (auto& [name, tensor] : stored) tensors[without_wrappers(name)] = std::move(tensor);
  return tensors;
}

bool is_of_detectron2(const TensorMap& state_dict) {
  return state_dict.contains("proposal_generator.rpn_head.objectness_logits.weight");
}

ForeignWeights read_foreign_weights(const fs::path& path) {
  const std::string origin = path.string();
  TensorMap stored = read_state_dict(path);
  if (is_of_detectron2(stored)) {
    throw InputError(
        "{0}: is a detector of detectron2, which needs the config.yaml of its run. Make a model of the two "
        "with\n"
        "`frcnn import {0} --config config.yaml --out MODEL.safetensors`",
        origin);
  }
  TensorMap tensors;
  for (auto& [name, tensor] : stored) tensors[current_name(name)] = std::move(tensor);
  ForeignWeights weights;
  const auto scores = tensors.find("roi_heads.box_predictor.cls_score.bias");
  if (scores != tensors.end()) {
    weights.num_classes = static_cast<int>(scores->second.bytes.size() / element_size(scores->second.type));
  }
  const auto* const family = std::ranges::find_if(
      kBackboneFamilies, [&](const auto* each) { return tensors.contains(each->telltale); });
  const bool classifier = family != kBackboneFamilies.end();
  if (classifier == (weights.num_classes > 0)) {
    throw InputError(
        "{}: holds neither a ResNet, a ConvNeXt nor a Faster R-CNN under the names of torchvision and timm{}",
        origin, tensors.empty() ? "" : fmt::format("; its first tensor is '{}'", tensors.begin()->first));
  }
  for (auto& [name, tensor] : tensors) {
    const std::string full_name = classifier ? (*family)->our_name(name) : name;
    if (full_name.empty()) continue;
    if (classifier && tensor.shape.size() == 2) tensor.shape.resize(4, 1);  // a linear layer on each cell
    if (!name.ends_with(".num_batches_tracked")) {
      weights.tensors[full_name] = as_weight(std::move(tensor), name, origin);
    } else if (tensor.type == DType::kI64 && !tensor.bytes.empty()) {
      weights.batch_counters[full_name] = tensor.values<int64_t>().front();
    }
  }
  return weights;
}

}  // namespace frcnn
