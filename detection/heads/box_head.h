#pragma once

#include "detection/heads/detector.h"

// Fast R-CNN's box head (Girshick, 2015): a class and a refined box for each ROI.

namespace frcnn {

struct Proposals;
struct RotatedCandidates;

// How a stage of a cascade differs from a box head on its own.
struct BoxStage {
  std::string suffix;   // of the names of its layers and losses
  float extra_iou = 0;  // that a positive needs beyond train.rois.foreground_from
  CoderWeights coder = kRoiCoder;
  bool samples_rois = true;  // If not, it keeps every positive.
  bool class_agnostic = false;
};

class BoxHead : public RoiHead {
 public:
  BoxHead(Network& network, const ModelOptions& options, int class_count, BoxStage stage = {});

  const char* name() const override { return "box_head"; }
  std::vector<std::string> loss_names() const override;
  void forward(ForwardPass& pass) const override;
  int output_width() const override { return 6; }
  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override;

  // Pools `rois`, runs the layers and sets the pass's candidates. Training first replaces `rois` by their
  // sample, and adds the losses.
  void run(ForwardPass& pass, Proposals rois) const;
  // In inference: the pass's detections and their outputs, from its candidates.
  static void detect(ForwardPass& pass, const RotatedCandidates& rotated);
  // Calls `detect` if that is due. With rotated boxes, NMS has to wait for their head.
  static void finish(ForwardPass& pass);

  size_t graph() const { return graph_; }  // an index into Network::roi_graphs
  BoxPredictor predictor() const { return predictor_; }
  CoderWeights coder() const { return stage_.coder; }

 private:
  BoxStage stage_;
  size_t graph_;
  BoxPredictor predictor_;
};

std::shared_ptr<const RoiHead> make_box_head(Network& network, const ModelOptions& options, int class_count);

}  // namespace frcnn
