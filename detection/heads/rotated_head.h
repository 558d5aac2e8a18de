#pragma once

#include "detection/heads/detector.h"
#include "ops/rotated_box.h"

// A rotated box for each upright ROI of the last box stage, from that stage's hidden values. The last NMS and
// box voting then go by the rotated boxes.
//
// It regresses BoxMoments and no angle, whose target would jump where it wraps around, and where a box's
// longer side changes. They are the box's covariance, as in Yang et al. (2021), which says nothing about how
// a square is turned, and the direction of four times its angle, which does.
//
// It also predicts its box's IoU with the object, by which the score is multiplied. An upright ROI between
// two slanted neighbours is a good positive for the box stage, and would otherwise give a confident box on
// neither.
namespace frcnn {

constexpr std::string_view kRotatedHeadPrefix = "roi_heads.rotated_";  // of its tensors' names

class RotatedHead : public RoiHead {
 public:
  // Of an ROI's moments, as CoderWeights.
  static constexpr float kCentreWeight = 10;
  static constexpr float kShapeWeight = 5;
  // A box goes by its covariance alone from this (long^2 - short^2) / (long^2 + short^2) on.
  static constexpr float kClearElongation = 0.45F;
  static constexpr float kLeastSquare = 1e-4F;  // of a side, as a share of the mean square of both

  explicit RotatedHead(Network& network);

  const char* name() const override { return "rotated_head"; }
  std::vector<std::string> loss_names() const override { return {"rotated_loss"}; }
  void forward(ForwardPass& pass) const override;
  int output_width() const override { return kRotatedBoxFloats; }
  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override;

  size_t graph() const { return graph_; }  // an index into Network::roi_graphs

 private:
  size_t graph_;
};

std::shared_ptr<const RoiHead> make_rotated_head(Network& network, const ModelOptions& options,
                                                 int class_count);

}  // namespace frcnn
