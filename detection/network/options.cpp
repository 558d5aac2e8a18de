#include "detection/network/options.h"

#include "common/require.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

void require_channels(const char* key, int channels) {
  require_between(key, channels, 8, 1024);
  if (channels % 8 != 0) throw InputError("{} is {}, but must be a multiple of 8", key, channels);
}

}  // namespace

bool ModelOptions::backbone_has(Norm kind) const {
  return norm == kind && family_of(backbone).uses_model_norm;
}

ShapeKinds ModelOptions::shapes() const {
  if (!keypoints) return {masks, rotated};
  return {masks, rotated, skeleton.names.empty() ? coco_person_skeleton() : skeleton};
}

DataUse ModelOptions::data_use(DataUse use) const {
  if (masks) use.masks = ShapeUse::kNeeded;
  if (keypoints) use.keypoints = ShapeUse::kNeeded;
  if (rotated) use.rotated = ShapeUse::kNeeded;
  if (keypoints) use.model_keypoints = skeleton.names;
  return use;
}

void ModelOptions::validate() const {
  require_between("model.width", width, 8, 256);
  family_of(backbone).validate(*this);
  if (width % 8 != 0) throw InputError("model.width is {}, but must be a multiple of 8", width);
  const bool has_live_norm = norm != Norm::kFrozen || head_norm == Norm::kBatch || head_norm == Norm::kGroup;
  require_between("model.norm_epsilon", norm_epsilon, has_live_norm ? 1e-12 : 0, 0.1);
  if (weights.empty()) throw InputError("model.weights is empty; give a file, a Hugging Face id or none");
  require_between("model.frozen_stages", frozen_stages, 0, 5);
  require_between("model.stochastic_depth", stochastic_depth, 0, 0.9);
  require_between("model.box_stages", box_stages, 1, 3);
  require_channels("model.fpn_channels", fpn_channels);
  require_between("model.head_channels", head_channels, 8, 8192);
  require_between("model.rpn_convolutions", rpn_convolutions, 1, 3);
  require_between("model.head_convolutions", head_convolutions, 0, 8);
  if (neck == Neck::kC4 && (head_convolutions > 0 || head_norm != Norm::kNone)) {
    throw InputError(
        "with model.neck=c4 the box head is the backbone's last stage, so model.head_convolutions must be 0 "
        "and model.head_norm none");
  }
  require_between("model.pooling.size", pooling.size, 1, 14);
  require_between("model.pooling.sampling_ratio", pooling.sampling_ratio, 0, 8);
  require_between("model.pooling.margin", pooling.margin, 0, 1);
  require_between("model.mask_head.size", mask_head.size, 4, kMaxMaskSide);
  if (mask_head.size % 2 != 0)
    throw InputError("model.mask_head.size is {}, but must be even", mask_head.size);
  require_channels("model.mask_head.channels", mask_head.channels);
  require_between("model.mask_head.convolutions", mask_head.convolutions, 1, 8);
  require_between("model.keypoint_head.size", keypoint_head.size, 16, 56);
  if (keypoint_head.size % 4 != 0)
    throw InputError("model.keypoint_head.size is {}, but must be a multiple of 4", keypoint_head.size);
  require_channels("model.keypoint_head.channels", keypoint_head.channels);
  require_between("model.keypoint_head.convolutions", keypoint_head.convolutions, 1, 8);
  require_between("model.keypoint_head.margin", keypoint_head.margin, 0, 1);
  skeleton.validate();
  anchors.validate(levels());
}

}  // namespace frcnn
