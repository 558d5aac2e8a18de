#include "detection/deploy/onnx/heads.h"

namespace frcnn {

void add_head(OnnxPass& pass, const Cascade& cascade) {
  OnnxBoxes boxes = pass.proposals;
  OnnxValue logits;  // the sum over the stages so far
  for (const BoxHead& stage : cascade.stages()) {
    const OnnxRois rois = add_pooling(pass, boxes, pass.model.config.model.pooling);
    const OnnxHead head =
        pass.layers.apply(pass.network.roi_graphs[stage.graph()], stage.predictor(), rois.pooled);
    if (!logits.empty() && !rois.order.empty()) logits = logits.gather(rois.order);
    logits = logits.empty() ? head.logits : head.logits + logits;
    if (&stage == &cascade.stages().back()) {
      finish_boxes(pass, stage,
                   {logits / static_cast<float>(cascade.stages().size()), head.deltas, head.hidden}, rois);
    } else {
      const OnnxValue planes = decode_planes(as_planes(head.deltas), as_planes(rois.boxes), stage.coder(),
                                             pass.input.resized_size);
      boxes = {planes.squeeze(1).transpose({1, 0}), rois.scores};
    }
  }
}

}  // namespace frcnn
