#include "detection/deploy/onnx/heads.h"

namespace frcnn {

void add_head(OnnxPass& pass, const Cascade& cascade) {
  OnnxBoxes boxes = pass.proposals;
  const bool of_logits = pass.model.config.test.cascade_scores == CascadeScores::kLogits;
  OnnxValue sum;  // of the logits or the probabilities, over the stages so far
  for (const BoxHead& stage : cascade.stages()) {
    const OnnxRois rois = add_pooling(pass, boxes, pass.model.config.model.pooling);
    const OnnxHead head =
        pass.layers.apply(pass.network.roi_graphs[stage.graph()], stage.predictor(), rois.pooled);
    if (!sum.empty() && !rois.order.empty()) sum = sum.gather(rois.order);
    const OnnxValue own = of_logits ? head.logits : head.logits.op("Softmax", {}, {{"axis", 1}});
    sum = sum.empty() ? own : own + sum;
    if (&stage == &cascade.stages().back()) {
      constexpr float kLeastProbability = 1e-30F;
      const OnnxValue logits = of_logits ? sum / static_cast<float>(cascade.stages().size())
                                         : maximum(sum, kLeastProbability).op("Log");
      finish_boxes(pass, stage, {logits, head.deltas, head.hidden}, rois);
    } else {
      const OnnxValue planes = decode_planes(as_planes(head.deltas), as_planes(rois.boxes), stage.coder(),
                                             pass.input.resized_size);
      boxes = {planes.squeeze(1).transpose({1, 0}), rois.scores};
    }
  }
}

}  // namespace frcnn
