#pragma once

#include "detection/heads/detector.h"

// Mask R-CNN's head (He et al., 2017): for each object, a grid of probabilities over its box. The loader's
// threads draw its targets: see data/loader/mask_bitmaps.h.

namespace frcnn {

constexpr std::string_view kMaskHeadPrefix = "roi_heads.mask_";  // of its tensors' names

class MaskHead : public RoiHead {
 public:
  MaskHead(Network& network, const ModelOptions& options, int class_count);

  const char* name() const override { return "mask_head"; }
  std::vector<std::string> loss_names() const override { return {"mask_loss"}; }
  void forward(ForwardPass& pass) const override;
  int output_width() const override { return side() * side(); }
  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override;

  int side() const { return 2 * pooling_.size; }
  const RoiAlignOptions& pooling() const { return pooling_; }
  size_t graph() const { return graph_; }  // an index into Network::roi_graphs
  int upsampling_layer() const { return upsampling_layer_; }
  int logits_layer() const { return logits_layer_; }
  // Whether that layer's weights for the background, which has no mask, are added to those of each class.
  bool shares_weights() const { return shares_weights_; }

 private:
  void add_loss(ForwardPass& pass) const;

  RoiAlignOptions pooling_;
  bool shares_weights_;
  size_t graph_;
  int upsampling_layer_;
  int logits_layer_;
};

std::shared_ptr<const RoiHead> make_mask_head(Network& network, const ModelOptions& options, int class_count);

}  // namespace frcnn
