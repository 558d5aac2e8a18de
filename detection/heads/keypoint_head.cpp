#include "detection/heads/keypoint_head.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "detection/heads/keypoint_peaks.h"
#include "detection/heads/object_rows.h"
#include "detection/network/builder.h"

namespace frcnn {
namespace {

constexpr int kTaps = 4;  // along each side of the last layer's kernel

at::Tensor widened(const at::Tensor& boxes, float margin) {
  if (margin == 0) return boxes;
  const at::Tensor reach = boxes.narrow(2, 2, 2).sub(boxes.narrow(2, 0, 2)).mul(margin);
  return boxes.add(at::cat({reach.neg(), reach}, 2));
}

// [side, side]: along one axis, what each tap of each pooled cell adds to each cell of a heatmap. The
// transposed convolution puts tap k of cell i at 2i + k - 1, and a bilinear upsampling doubles that map
// again. As a product this has a backward pass that adds in a fixed order on a GPU, which LibTorch's
// upsampling has not.
at::Tensor upsampling_matrix(int side, const at::TensorOptions& options) {
  const at::Tensor cells = at::arange(side, options);
  const at::Tensor taps = cells.sub(cells.div(kTaps).floor().mul(2)).sub(1);
  const at::Tensor sources = cells.sub(0.5).div(2).clamp(0, side / 2 - 1);
  return sources.unsqueeze(1).sub(taps).abs().neg().add(1).clamp_min(0);
}

// [R, P, side * side] in the master type.
at::Tensor heatmap_logits(const KeypointHead& head, const NetworkRunner& runner, const at::Tensor& hidden) {
  const at::TensorOptions master = runner.context().placement.master();
  const LayerWeights& weights = runner.weights(head.heatmap_layer());
  const int side = head.side(), cells = head.pooling().size;
  const at::Tensor taps = hidden.permute({0, 2, 3, 1})
                              .to(master)
                              .matmul(as_rows(weights.weight).to(master))
                              .view({-1, cells, cells, kTaps, kTaps, head.points()})
                              .permute({0, 5, 2, 4, 1, 3})
                              .reshape({-1, head.points(), side, side});
  const at::Tensor upsampling = upsampling_matrix(side, master).t();
  // A softmax ignores the bias. Its gradient is set to zero, or Adam would follow the rounding errors.
  return taps.matmul(upsampling)
      .transpose(2, 3)
      .matmul(upsampling)
      .flatten(2)
      .add(weights.bias.mul(0).unsqueeze(1));
}

at::Tensor find_peaks(const KeypointHead& head, const ForwardPass& pass, const at::Tensor& logits,
                      const at::Tensor& boxes) {
  if (pass.config.test.keypoint_decoding == KeypointDecoding::kMean) return mean_around_peaks(head, logits);
  const auto find = pass.runner.context().skips_padding ? highest_pixels : search_highest_pixels;
  return find(PixelSearch(head, pass.config.input), logits, boxes);
}

struct HeatmapTargets {
  at::Tensor cells;    // [N, rows, P] int64
  at::Tensor is_used;  // [N, rows, P] bool: the ROI is positive, and the point labelled and inside it
};

HeatmapTargets heatmap_targets(const SampledRois& rois, int rows, const at::Tensor& keypoints, int side) {
  const at::Tensor points = matched_rows(keypoints, rois, rows), places = points.narrow(3, 0, 2);
  const at::Tensor boxes = rois.boxes.narrow(1, 0, rows).unsqueeze(2);
  const at::Tensor first = boxes.narrow(3, 0, 2), last = boxes.narrow(3, 2, 2);
  const at::Tensor is_inside = places.ge(first).logical_and(places.le(last)).all(3);
  const at::Tensor cells =
      places.sub(first).div(last.sub(first)).mul(side).nan_to_num().clamp(0, side - 1).to(at::kLong);
  return {cells.select(3, 0).add(cells.select(3, 1), side),
          is_inside.logical_and(points.select(3, 2))
              .logical_and(rois.labels.narrow(1, 0, rows).gt(0).unsqueeze(2))};
}

}  // namespace

KeypointHead::KeypointHead(Network& network, const ModelOptions& options)
    : points_(options.shapes().skeleton.size()),
      margin_(static_cast<float>(options.keypoint_head.margin)),
      pooling_(options.pooling),
      graph_(network.roi_graphs.size()) {
  pooling_.size = options.keypoint_head.size / 4;
  pooling_.margin = 0;  // Its targets need the widened boxes too.
  RoiGraph& graph = network.roi_graphs.emplace_back();
  graph.pooled_side = pooling_.size;
  graph.widest_output = int64_t{points_} * side() * side();
  GraphBuilder builder(network.layers, graph, options.norm_epsilon);
  GraphValue hidden{0, network.map_channels};
  for (int index = 0; index < options.keypoint_head.convolutions; ++index) {
    // In torchvision's sequence, each ReLU takes a number too.
    const Layer layer{.name = fmt::format("roi_heads.keypoint_head.{}", 2 * index),
                      .out_channels = options.keypoint_head.channels,
                      .kernel = 3,
                      .padding = 1,
                      .has_bias = true};
    hidden = builder.apply(layer, hidden, kThenRelu);
  }
  builder.output(hidden);
  heatmap_layer_ = builder.add({.name = kHeatmapLayer,
                                .out_channels = points_,
                                .kernel = kTaps,
                                .stride = 2,
                                .padding = 1,
                                .has_bias = true,
                                .transposed = true,
                                .read_by_head = true,
                                .init = Init::kNormal01},
                               hidden);
}

void KeypointHead::forward(ForwardPass& pass) const {
  if (pass.is_training()) return add_loss(pass);
  const NetworkRunner& runner = pass.runner;
  describe_detections(pass, widened(pass.detections.boxes, margin_), pooling_, output_width(),
                      [&](const at::Tensor& pooled, const at::Tensor& /*labels*/, const at::Tensor& boxes) {
                        const at::Tensor hidden =
                            runner.run(runner.network().roi_graphs[graph_], pooled).front();
                        const at::Tensor logits = heatmap_logits(*this, runner, hidden);
                        return find_peaks(*this, pass, logits, boxes).flatten(1).to(at::kFloat);
                      });
}

// A cascade gives the ROIs of its first stage, whose positives have a known limit.
void KeypointHead::add_loss(ForwardPass& pass) const {
  const NetworkRunner& runner = pass.runner;
  SampledRois rois = pass.losses.rois.front();
  pass.profile_as("keypoint targets");
  rois.boxes = widened(rois.boxes, margin_);
  const int most = std::max(1, pass.config.train.rois.most_positives());
  const auto [cells, is_used] = heatmap_targets(rois, most, pass.batch->truth.keypoints, side());
  const at::Tensor of_points = rois.weights.narrow(1, 0, most).unsqueeze(2).mul(is_used);
  const at::Tensor weights =
      object_loss_weights(pass, of_points.flatten(1), is_used.flatten(1)).view_as(is_used);

  const PositiveRows rows(pass, rois, is_used.any(2));
  const at::Tensor logits =
      heatmap_logits(*this, runner, rows.run(runner.network().roi_graphs[graph_], pooling_));
  const at::Tensor is_target = rows.take(cells).unsqueeze(2).eq(at::arange(logits.size(2), cells.options()));
  pass.add_loss(logits.log_softmax(2).mul(is_target).sum(2).mul(rows.take(weights)).sum().neg());
}

void KeypointHead::decode(std::span<const float> outputs, Detection& detection, Shape& shape) const {
  const Box& box = detection.box;
  const auto along = [this](float share) { return share * (1 + 2 * margin_) - margin_; };
  for (size_t at = 0; at < outputs.size(); at += 3) {
    shape.keypoints.push_back(
        {{box.x1 + along(outputs[at]) * box.width(), box.y1 + along(outputs[at + 1]) * box.height()},
         outputs[at + 2]});
  }
}

std::shared_ptr<const RoiHead> make_keypoint_head(Network& network, const ModelOptions& options,
                                                  int /*class_count*/) {
  return options.keypoints ? std::make_shared<KeypointHead>(network, options) : nullptr;
}

}  // namespace frcnn
