#include "detection/heads/mask_head.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "detection/heads/object_rows.h"
#include "detection/network/builder.h"
#include "ops/masks.h"

namespace frcnn {
namespace {

// [1 + classes, C + 1] in the master type: each class's weights and its bias.
at::Tensor classifiers_of(const MaskHead& head, const NetworkRunner& runner) {
  const LayerWeights& weights = runner.weights(head.logits_layer());
  const at::Tensor table = at::cat({as_rows(weights.weight), weights.bias.unsqueeze(1)}, 1)
                               .to(runner.context().placement.master_type());
  return head.shares_weights() ? table.add(table.narrow(0, 0, 1)) : table;
}

// As a product, since on a GPU the backward pass of indexing adds in an order that varies.
at::Tensor rows_of(const at::Tensor& table, const at::Tensor& labels) {
  return labels.unsqueeze(1)
      .eq(at::arange(table.size(0), labels.options()))
      .to(table.scalar_type())
      .mm(table);
}

}  // namespace

MaskHead::MaskHead(Network& network, const ModelOptions& options, int class_count)
    : pooling_(options.pooling),
      shares_weights_(options.mask_head.shared_weights),
      graph_(network.roi_graphs.size()) {
  const int channels = options.mask_head.channels;
  pooling_.size = options.mask_head.size / 2;
  pooling_.margin = 0;
  RoiGraph& graph = network.roi_graphs.emplace_back();
  graph.pooled_side = pooling_.size;
  graph.widest_output = int64_t{channels} * side() * side();
  GraphBuilder builder(network.layers, graph, options.norm_epsilon);
  GraphValue hidden{0, network.map_channels};
  for (int index = 0; index < options.mask_head.convolutions; ++index) {
    Layer layer = head_convolution(fmt::format("roi_heads.mask_head.{}", index), 3, Init::kHeNormal, options);
    layer.out_channels = channels;
    hidden = builder.apply(layer, hidden, kThenRelu);
  }
  builder.output(hidden);
  upsampling_layer_ = builder.add({.name = "roi_heads.mask_predictor.conv5_mask",
                                   .out_channels = channels,
                                   .kernel = 2,
                                   .stride = 2,
                                   .has_bias = true,
                                   .transposed = true},
                                  hidden);
  logits_layer_ = builder.add({.name = "roi_heads.mask_predictor.mask_fcn_logits",
                               .out_channels = 1 + class_count,
                               .has_bias = true,
                               .per_class = true,
                               .read_by_head = true,
                               .init = Init::kNormal01},
                              hidden);
}

void MaskHead::forward(ForwardPass& pass) const {
  if (pass.is_training()) return add_loss(pass);
  const NetworkRunner& runner = pass.runner;
  const at::Tensor classifiers = classifiers_of(*this, runner);
  describe_detections(pass, pass.detections.boxes, pooling_, output_width(),
                      [&](const at::Tensor& pooled, const at::Tensor& labels, const at::Tensor& /*boxes*/) {
                        const at::Tensor hidden =
                            runner.run(runner.network().roi_graphs[graph_], pooled).front();
                        return mask_probabilities({runner.upsample_in_blocks(upsampling_layer_, hidden),
                                                   classifiers.index_select(0, labels)});
                      });
}

// A cascade gives the ROIs of its first stage, whose positives have a known limit.
void MaskHead::add_loss(ForwardPass& pass) const {
  const NetworkRunner& runner = pass.runner;
  const SampledRois& rois = pass.losses.rois.front();
  pass.profile_as("mask targets");
  const MaskTargets targets =
      mask_targets(rois, std::max(1, pass.config.train.rois.most_positives()), pass.batch->truth, side());
  const at::Tensor is_used = targets.weights.gt(0);
  const PositiveRows rows(pass, rois, is_used);
  const MaskFeatures features{
      runner.upsample_in_blocks(upsampling_layer_, rows.run(runner.network().roi_graphs[graph_], pooling_)),
      rows_of(classifiers_of(*this, runner), rows.take(rois.labels))};
  const at::Tensor weights = object_loss_weights(pass, targets.weights, is_used);
  const MaskLoss loss =
      mask_loss(features, rows.take(targets.masks), rows.take(weights), pass.loss_rule.scale);
  pass.add_losses(features.hidden, {loss.term, loss.gradients.hidden});
  pass.add_gradient(features.classifiers, loss.gradients.classifiers);
}

void MaskHead::decode(std::span<const float> outputs, Detection& /*detection*/, Shape& shape) const {
  shape.mask_probabilities.assign(outputs.begin(), outputs.end());
}

std::shared_ptr<const RoiHead> make_mask_head(Network& network, const ModelOptions& options,
                                              int class_count) {
  return options.masks ? std::make_shared<MaskHead>(network, options, class_count) : nullptr;
}

}  // namespace frcnn
