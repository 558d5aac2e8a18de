#pragma once

#include <map>
#include <string>

#include "data/dataset/options.h"
#include "data/dataset/skeleton.h"
#include "ops/options.h"

// The settings that shape the network. detection/config/keys.cpp gives each its key and meaning.

namespace frcnn {

enum class Neck {
  kFpn,  // maps of stride 4 to 64, with one size of anchor each
  kC4,   // one map of stride 16, with every size
};
enum class Norm {
  kFrozen,
  kBatch,
  kGroup,
  kNone,
  // No key chooses these.
  kLayer,  // over the channels of each cell
  kScale,  // only a factor for each channel
};

struct MaskOptions {
  int size = 28;  // the cells along each side of a detection's mask
  int channels = 256;
  int convolutions = 4;
  bool shared_weights = false;
};

struct KeypointOptions {
  int size = 56;  // the cells along each side of a heatmap
  int channels = 512;
  int convolutions = 8;
  double margin = 0;  // by which the heatmaps reach past each side of the box, as a share of its size
};

struct ModelOptions {
  std::string backbone = "resnet50";
  Neck neck = Neck::kFpn;
  int width = 64;
  bool stride_in_1x1 = false;
  Norm norm = Norm::kFrozen;
  double norm_epsilon = 1e-5;
  std::string weights = "none";
  std::map<std::string, std::string> classes_from;  // for a class of the data, one of `weights`
  int frozen_stages = 2;
  double stochastic_depth = 0;
  int fpn_channels = 256;
  int head_channels = 1024;
  int rpn_convolutions = 1;
  int head_convolutions = 0;
  Norm head_norm = Norm::kNone;
  bool class_agnostic_boxes = false;
  int box_stages = 1;
  AnchorOptions anchors;
  RoiAlignOptions pooling;
  bool masks = false;
  MaskOptions mask_head;
  bool keypoints = false;
  KeypointOptions keypoint_head;
  Skeleton skeleton;
  bool rotated = false;

  ShapeKinds shapes() const;                 // Keypoints that no data has named yet are those of COCO.
  DataUse data_use(DataUse use = {}) const;  // with the shapes that the heads need
  MapLevels levels() const { return neck == Neck::kFpn ? MapLevels{2, 5, 4} : MapLevels{4, 1, 1}; }
  bool has_cascade() const { return box_stages > 1 && neck == Neck::kFpn; }
  bool backbone_has(Norm kind) const;  // Some backbones have norms of their own, and ignore `norm`.
  // The stem is stage 0. From scratch with a live norm, all stages learn.
  bool trains_stage(int stage) const {
    return stage >= frozen_stages || (weights == "none" && !backbone_has(Norm::kFrozen));
  }
  void validate() const;
};

}  // namespace frcnn
