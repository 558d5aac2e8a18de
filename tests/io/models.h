#pragma once

#include <random>

#include "detection/heads/detector.h"
#include "detection/io/model_file.h"
#include "detection/network/tensors.h"

namespace frcnn {

inline bool operator==(const HostTensor& a, const HostTensor& b) {
  return a.type == b.type && a.shape == b.shape && a.bytes == b.bytes;
}

// The least model that a config allows, with seeded weights that give it detections everywhere.
inline Model small_model(std::vector<ClassInfo> classes = {{"cat", {"7"}}, {"dog", {"90"}}},
                         const std::vector<std::string>& keys = {}) {
  Model model{.config = load_config("tiny", {"model.width=8", "model.fpn_channels=8", "model.head_channels=8",
                                             "input.short_side=64"}),
              .classes = std::move(classes),
              .min_score = 0.125};
  apply_overrides(model.config, keys);
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> noise(-0.15F, 0.15F);
  for (const TensorSpec& spec :
       list_tensors(describe_network(model.config.model, static_cast<int>(model.classes.size())))) {
    const bool near_one = spec.role == TensorRole::kNormWeight || spec.role == TensorRole::kRunningVariance;
    HostTensor& tensor = model.weights[spec.name] = zero_tensor(DType::kF32, spec.shape);
    for (float& value : tensor.values<float>()) value = (near_one ? 1.0F : 0.0F) + noise(random);
  }
  return model;
}

}  // namespace frcnn
