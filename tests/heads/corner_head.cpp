// A toy head, which finds the top right corner of each object and reports it as a keypoint. It has all the
// parts of a real one: layers, targets, a loss and decoding.

#include <ATen/ops/stack.h>

#include "detection/heads/forward_pass.h"
#include "detection/network/builder.h"

namespace frcnn {
namespace {

constexpr RoiAlignOptions kPooling{.size = 3};

// [N, S, 2]: the matched object's corner, in shares of the ROI's sides from its top left.
at::Tensor corner_targets(const SampledRois& rois, const GroundTruth& truth) {
  const at::Tensor objects = truth.boxes.gather(1, rois.matches.unsqueeze(2).expand({-1, -1, 4}));
  const at::Tensor corners = at::stack({objects.select(2, 2), objects.select(2, 1)}, 2);
  const at::Tensor origins = rois.boxes.narrow(2, 0, 2);
  return corners.sub(origins).div(rois.boxes.narrow(2, 2, 2).sub(origins).clamp_min(1));
}

class CornerHead : public RoiHead {
 public:
  explicit CornerHead(Network& network) : graph_(network.roi_graphs.size()) {
    network.roi_graphs.push_back({{}, kPooling.size});
    GraphBuilder builder(network.layers, network.roi_graphs.back(), 0);
    const GraphValue hidden =
        builder.apply(linear_layer("roi_heads.corner.0", 16, Init::kXavierUniform, kPooling.size),
                      {0, network.map_channels}, kThenRelu);
    builder.output(builder.apply(linear_layer("roi_heads.corner.1", 2, Init::kNormal001), hidden));
  }

  const char* name() const override { return "corner_head"; }
  std::vector<std::string> loss_names() const override { return {"corner_place_loss"}; }

  void forward(ForwardPass& pass) const override {
    if (!pass.is_training())
      return pass.outputs.push_back(run(pass, {pass.detections.boxes, pass.detections.counts}));
    const SampledRois& rois = pass.losses.rois.front();
    const at::Tensor errors =
        run(pass, {rois.boxes, rois.counts}).sub(corner_targets(rois, pass.batch->truth));
    const TrainOptions& options = pass.config.train;
    pass.add_loss(errors.abs()
                      .mul(rois.labels.gt(0).unsqueeze(2))
                      .sum()
                      .div(options.batch_size * options.rois.samples));
  }

  int output_width() const override { return 2; }

  void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const override {
    const Box& box = detection.box;
    shape.keypoints = {{{box.x1 + outputs[0] * box.width(), box.y1 + outputs[1] * box.height()}, 1}};
  }

 private:
  at::Tensor run(ForwardPass& pass, const Proposals& rois) const {
    const at::Tensor cells =
        pass.runner.run(pass.runner.network().roi_graphs[graph_], pass.pool(rois, kPooling)).front();
    return as_rows(cells).to(at::kFloat).unflatten(0, {rois.boxes.size(0), -1});
  }

  size_t graph_;
};

}  // namespace

std::shared_ptr<const RoiHead> make_corner_head(Network& network, const ModelOptions& /*options*/,
                                                int /*class_count*/) {
  return std::make_shared<CornerHead>(network);
}

}  // namespace frcnn
