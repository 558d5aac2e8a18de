#pragma once

#include <array>

#include "detection/io/safetensors.h"
#include "detection/network/options.h"

namespace frcnn {

// torchvision's COCO head has a class for each id up to 90, though COCO uses only 80 of them.
constexpr int kCocoNumClasses = 91;

// A head that a detector's weights may lack, or have to spare.
struct OptionalHead {
  const char* name;
  std::string_view prefix;  // of its tensors
  bool ModelOptions::* is_used;
};
extern const std::array<OptionalHead, 3> kOptionalHeads;

// The contents of a state dict, under the names that today's torchvision gives its R-CNNs.
struct ForeignWeights {
  TensorMap tensors;  // float32 and finite; an image classifier's last layer is left out
  std::map<std::string, int64_t> batch_counters;
  int num_classes = 0;  // a detector's classes and its background; 0 for an image classifier

  bool has_head(std::string_view prefix) const;
  void drop_unused_heads(const ModelOptions& options);
  int keypoint_count() const;      // 0 without that head
  bool is_of_coco_people() const;  // going by its one class and its number of keypoints
};

// The tensors of a safetensors, .pth or .pkl file.
TensorMap read_state_dict(const fs::path& path);
bool is_of_detectron2(const TensorMap& state_dict);

HostTensor as_weight(HostTensor tensor, const std::string& name,
                     const std::string& origin);  // float32 and valid

// Reads the weights of a backbone or a Faster R-CNN from a safetensors or .pth file.
ForeignWeights read_foreign_weights(const fs::path& path);

// Whether they have the contents of torchvision's first weights for COCO, which it runs with a batch norm
// epsilon of 0.
bool has_zero_epsilon(const ForeignWeights& weights);

bool is_backbone_tensor(const std::string& name);

// InputError naming `origin` and the tensor, if a float32 `tensor` holds NaN, infinity or a negative
// variance. A detector would load those, and find nothing.
void require_valid_weights(const HostTensor& tensor, const std::string& name, const std::string& origin);

}  // namespace frcnn
