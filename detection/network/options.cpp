#include "detection/network/options.h"

#include "common/require.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {

bool ModelOptions::backbone_has(Norm kind) const {
  return norm == kind && family_of(backbone).uses_model_norm;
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
  require_between("model.fpn_channels", fpn_channels, 8, 1024);
  if (fpn_channels % 8 != 0)
    throw InputError("model.fpn_channels is {}, but must be a multiple of 8", fpn_channels);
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
  require_between("model.mask_head.size", mask_head.size, 4, kMaxMaskSide);
  if (mask_head.size % 2 != 0)
    throw InputError("model.mask_head.size is {}, but must be even", mask_head.size);
  require_between("model.mask_head.channels", mask_head.channels, 8, 1024);
  if (mask_head.channels % 8 != 0)
    throw InputError("model.mask_head.channels is {}, but must be a multiple of 8", mask_head.channels);
  require_between("model.mask_head.convolutions", mask_head.convolutions, 1, 8);
  anchors.validate(levels());
}

}  // namespace frcnn
