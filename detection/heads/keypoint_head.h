#pragma once

#include "detection/heads/detector.h"

// Keypoint R-CNN's head (He et al., 2017): for each object and keypoint, a heatmap over the object's box with
// a softmax over its cells. The loader's threads place its targets: see data/loader/point_targets.h.
namespace frcnn {

constexpr std::string_view kKeypointHeadPrefix = "roi_heads.keypoint_";  // of its tensors' names
constexpr const char* kHeatmapLayer = "roi_heads.keypoint_predictor.kps_score_lowres";

class KeypointHead : public RoiHead {
 public:
  KeypointHead(Network& network, const ModelOptions& options);

  const char* name() const override { return "keypoint_head"; }
  std::vector<std::string> loss_names() const override { return {"keypoint_loss"}; }
  void forward(ForwardPass& pass) const override;
  // For each point its x and y as shares of the heatmap, and its score.
  int output_width() const override { return 3 * points_; }
  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override;

  int points() const { return points_; }
  int side() const { return 4 * pooling_.size; }
  // A keypoint is the mean of its heatmap within this many cells of the peak, and its score the sum there.
  int radius() const { return (side() + 7) / 14; }
  float margin() const { return margin_; }
  const RoiAlignOptions& pooling() const { return pooling_; }
  size_t graph() const { return graph_; }  // an index into Network::roi_graphs
  int heatmap_layer() const { return heatmap_layer_; }

 private:
  void add_loss(ForwardPass& pass) const;

  int points_;
  float margin_;
  RoiAlignOptions pooling_;
  size_t graph_;
  int heatmap_layer_;
};

std::shared_ptr<const RoiHead> make_keypoint_head(Network& network, const ModelOptions& options,
                                                  int class_count);

}  // namespace frcnn
