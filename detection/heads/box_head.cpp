#include "detection/heads/box_head.h"

#include <ATen/ops/arange.h>

#include "detection/heads/forward_pass.h"
#include "detection/network/backbones/backbones.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

GraphValue add_box_features(GraphBuilder& builder, GraphValue hidden, const std::string& prefix,
                            const ModelOptions& options) {
  if (options.neck == Neck::kC4) {
    hidden = family_of(options.backbone).add_stage(builder, hidden, 3, options);
    return builder.apply(Node{.op = Op::kAveragePool}, hidden);
  }
  const auto dense = [&](const std::string& name, int kernel) {
    return linear_layer(prefix + name, options.head_channels, Init::kXavierUniform, kernel);
  };
  const int count = options.head_convolutions;
  if (count == 0) {
    hidden = builder.apply(dense("fc6", options.pooling.size), hidden, kThenRelu);
    return builder.apply(dense("fc7", 1), hidden, kThenRelu);
  }
  for (int index = 0; index < count; ++index) {
    const Layer layer = head_convolution(prefix + std::to_string(index), 3, Init::kHeNormal, options);
    hidden = builder.apply(layer, hidden, kThenRelu);
  }
  // In torchvision's sequence, flattening takes a number too.
  return builder.apply(dense(std::to_string(count + 1), options.pooling.size), hidden, kThenRelu);
}

SampledRois sample(const ForwardPass& pass, const Proposals& rois, const BoxStage& stage) {
  RoiSamplerOptions options = pass.config.train.rois;
  options.foreground_from = std::min(1.0F, options.foreground_from + stage.extra_iou);
  if (!stage.samples_rois) options.positive_share = 1;
  return sample_rois(rois, pass.batch->truth, pass.batch->keys, options, stage.coder);
}

RoiDivisor roi_divisor(const Config& config, int64_t images_in_pass) {
  const double images = config.train.batch_size;
  if (config.loss.divisor == LossDivisor::kSampled)
    return {images / static_cast<double>(images_in_pass), true};
  return {images * config.train.rois.samples, false};
}

// [N * K] bool, where a live batch norm must leave the padding out of its statistics; else undefined.
at::Tensor real_rows(const NetworkRunner& runner, const Graph& graph, const Proposals& rois) {
  const auto takes_statistics = [&](const Node& node) {
    return node.layer >= 0 && runner.weights(node.layer).running_mean.defined();
  };
  if (std::ranges::none_of(graph.nodes, takes_statistics)) return {};
  return at::arange(rois.boxes.size(1), rois.counts.options()).lt(rois.counts.unsqueeze(1)).flatten();
}

// The probabilities of the classes that are not wanted go to the background, which leaves the others' as they
// are.
void keep_chosen_classes(HeadOutput& head, const at::Tensor& is_chosen) {
  head.values = head.values.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  const at::Tensor logits = head.values.narrow(1, 0, is_chosen.size(0));
  const at::Tensor background = logits.masked_fill(is_chosen, -HUGE_VAL).logsumexp(1);
  logits.masked_fill_(is_chosen.logical_not(), -HUGE_VAL).select(1, 0).copy_(background);
}

}  // namespace

BoxHead::BoxHead(Network& network, const ModelOptions& options, int class_count, BoxStage stage)
    : stage_(std::move(stage)), graph_(network.roi_graphs.size()) {
  network.roi_graphs.push_back({{}, options.pooling.size});
  GraphBuilder builder(network.layers, network.roi_graphs.back(), options.norm_epsilon);
  const GraphValue hidden = add_box_features(builder, {0, network.map_channels},
                                             "roi_heads.box_head" + stage_.suffix + ".", options);
  builder.output(hidden);
  const auto add = [&](const char* name, int outputs, Init init, bool per_class) {
    Layer layer = linear_layer("roi_heads.box_predictor" + stage_.suffix + name,
                               outputs * (per_class ? 1 + class_count : 1), init);
    layer.per_class = per_class;
    return builder.add(layer, hidden);
  };
  predictor_ = {
      add(".cls_score", 1, Init::kNormal01, true),
      add(".bbox_pred", 4, Init::kNormal001, !options.class_agnostic_boxes && !stage_.class_agnostic)};
  network.box_predictors.push_back(predictor_);
}

std::vector<std::string> BoxHead::loss_names() const {
  return {"roi" + stage_.suffix + "_class_loss", "roi" + stage_.suffix + "_box_loss"};
}

void BoxHead::forward(ForwardPass& pass) const {
  run(pass, pass.proposals);
  finish(pass);
}

void BoxHead::run(ForwardPass& pass, Proposals rois) const {
  if (pass.is_training()) {
    pass.profile_as("sample rois");
    const SampledRois& sampled = pass.losses.rois.emplace_back(sample(pass, rois, stage_));
    rois = {sampled.boxes, sampled.counts};
  }
  const NetworkRunner& runner = pass.runner;
  const Network& network = runner.network();
  const Graph& body = network.roi_graphs[graph_];
  const at::Tensor hidden =
      runner.run(body, pass.pool(rois, pass.config.model.pooling), {real_rows(runner, body, rois)}).front();
  const HeadOutput head{as_rows(runner.predict(predictor_, runner.joined_weights(predictor_), hidden)),
                        network.classes(predictor_), network.boxes(predictor_), stage_.coder};
  if (pass.is_training()) {
    pass.add_losses(head.values,
                    roi_losses(head, pass.losses.rois.back(), roi_divisor(pass.config, rois.counts.size(0)),
                               pass.loss_rule, pass.batch->truth.known_classes));
  }
  pass.candidates = {rois, hidden, head};
}

void BoxHead::finish(ForwardPass& pass) {
  if (!pass.is_training() && !pass.config.model.rotated) detect(pass, {});
}

void BoxHead::detect(ForwardPass& pass, const RotatedCandidates& rotated) {
  HeadOutput head = pass.candidates.head;
  if (pass.chosen_classes.defined()) keep_chosen_classes(head, pass.chosen_classes);
  pass.detections =
      select_detections(head, pass.candidates.rois, pass.image_sizes, pass.config.test.detections, rotated);
  const DetectionBatch& found = pass.detections;
  pass.outputs = {found.boxes, found.scores.unsqueeze(2), found.labels.unsqueeze(2).to(at::kFloat)};
}

void BoxHead::decode(std::span<const float> outputs, Detection& detection, Shape& /*shape*/) const {
  detection = {.box = {outputs[0], outputs[1], outputs[2], outputs[3]},
               .score = outputs[4],
               .label = static_cast<int>(outputs[5])};
}

std::shared_ptr<const RoiHead> make_box_head(Network& network, const ModelOptions& options, int class_count) {
  return options.has_cascade() ? nullptr : std::make_shared<BoxHead>(network, options, class_count);
}

}  // namespace frcnn
