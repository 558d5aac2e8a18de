#pragma once

#include "detection/heads/forward_pass.h"

// The region proposal network (Ren et al., 2015). Its targets come from the loader's threads: see
// data/loader/anchor_targets.h.

namespace frcnn {

void describe_rpn(Network& network, const ModelOptions& options);

int rpn_patch_size(const Network& network);  // the cells that one anchor's outputs depend on, along each side

// For one pass.
class Rpn {
 public:
  explicit Rpn(const NetworkRunner& runner);

  Proposals propose(ForwardPass& pass, ImageSize canvas) const;
  void add_losses(ForwardPass& pass) const;  // after the ROI heads, but first in order

  // In every cell of every map, without gradients, in the layout that the op `propose` takes.
  Tensors everywhere(const Pyramid& pyramid) const;

  // At the centres of the [rows, C, size, size] patches that `pool_rois_and_patches` takes around `places`.
  // The losses touch only the sampled anchors, so this gives the dense head's gradient at a small share of
  // its cost.
  HeadOutput at_patches(const at::Tensor& patches, const Pyramid& pyramid, const at::Tensor& places) const;

 private:
  const NetworkRunner& runner_;
  const Network& network_;
  LayerWeights predictor_;
};

}  // namespace frcnn
