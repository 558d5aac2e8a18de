#pragma once

#include "detection/heads/box_head.h"

// Cascade R-CNN (Cai and Vasconcelos, 2018). The first stage reads the proposals, and each later one the
// boxes that the one before has refined. A detection has the last stage's box, and the softmax of the mean of
// all stages' logits, or the mean of their softmaxes.

namespace frcnn {

class Cascade : public RoiHead {
 public:
  Cascade(Network& network, const ModelOptions& options, int class_count);

  const char* name() const override { return "cascade"; }
  std::vector<std::string> loss_names() const override;
  void forward(ForwardPass& pass) const override;
  int output_width() const override { return stages_.back().output_width(); }
  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override {
    stages_.back().decode(outputs, detection, shape);
  }

  const std::vector<BoxHead>& stages() const { return stages_; }

 private:
  std::vector<BoxHead> stages_;
};

std::shared_ptr<const RoiHead> make_cascade(Network& network, const ModelOptions& options, int class_count);

}  // namespace frcnn
