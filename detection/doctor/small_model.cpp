#include "detection/doctor/small_model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "common/text.h"
#include "detection/device/device.h"
#include "detection/device/gpu_lock.h"
#include "detection/infer/folded_model.h"
#include "detection/network/tensors.h"
#include "detection/train/train_step.h"

namespace frcnn {
namespace {

constexpr int kClasses = 3;

constexpr const char* kConfig = R"(
model:
  {backbone: resnet18, width: 16, frozen_stages: 1, fpn_channels: 32, head_channels: 64,
   anchors: {sizes: [12, 20, 32, 48, 64], ratios: [1]}}
input: {short_side: 64, max_side: 64}
train:
  {batch_size: 2, optimizer: sgd, anchors: {samples: 64}, proposals: {top_per_level: 256, count: 344, nms_iou: 1},
   rois: {samples: 352, positive_share: 1}}
test: {nms_iou: 1, min_score: 0, max_detections: 50, proposals: {top_per_level: 256, count: 344, nms_iou: 1}}
)";

// Every type holds these deltas exactly.
void fix_deltas(TensorMap& weights, const Layer& layer, const at::Tensor& deltas) {
  as_tensor(weights.at(layer.name + ".weight")).zero_();
  as_tensor(weights.at(layer.name + ".bias")).view({-1, 4}).copy_(deltas);
}

}  // namespace

Model small_model(const std::vector<std::string>& overrides) {
  Model model;
  model.config = parse_config(kConfig, "the small model");
  apply_overrides(model.config, overrides);
  model.classes.resize(kClasses);
  const Network network = describe_network(model.config.model, kClasses);
  model.weights = initial_weights(network, {}, 0);
  Noise noise;
  for (const auto& [name, tensor] : model.weights) {
    if (name.ends_with(".bias")) as_tensor(tensor).copy_(noise.normal(tensor.shape, at::kFloat, 0.1));
  }
  // A new block starts as the identity, which would hide its layers.
  for (const Layer& layer : network.layers) {
    if (layer.ends_residual && layer.norm_kind != Norm::kFrozen)
      as_tensor(model.weights.at(layer.norm + ".weight"))
          .copy_(noise.uniform({layer.out_channels}, 0.1, 0.3));
  }
  fix_deltas(model.weights, network.layers[network.rpn.deltas], at::tensor({0.0}));
  for (const BoxPredictor stage : std::span(network.box_predictors).first(network.box_predictors.size() - 1))
    fix_deltas(model.weights, network.layers[stage.deltas], at::tensor({0.5, -0.25, 0.375, -0.125}));
  return model;
}

std::vector<ModelVariant> checked_variants() {
  const auto variant = [](const char* name, const std::string& overrides) {
    return ModelVariant{name, split(overrides, ' ')};
  };
  return {variant("ResNet", "model.frozen_stages=0"),
          variant("ConvNeXt, cascade",
                  "model.backbone=convnext_atto model.width=8 model.stochastic_depth=0.3 model.box_stages=3 "
                  "model.class_agnostic_boxes=true model.pooling.size=3 loss.quality=1 test.voting_iou=0.6 "
                  "model.pooling.margin=0.25 loss.box_weight=2"),
          variant("ResNeXt, GroupNorm",
                  "model.backbone=resnext50_32x4d model.head_norm=group model.rpn_convolutions=2 "
                  "model.head_convolutions=1 model.box_stages=2 model.pooling.size=2 model.pooling.mode=max "
                  "test.cascade_scores=probabilities"),
          variant("C4, batch norm",
                  "model.neck=c4 model.norm=batch model.pooling.size=4 model.pooling.aligned=false "
                  "model.pooling.sampling_ratio=2 train.proposals.count=80 train.rois.samples=88 "
                  "test.proposals.count=80 loss.box=smooth_l1 loss.divisor=sampled"),
          variant("masks",
                  "model.masks=true model.mask_head.shared_weights=true model.mask_head.size=8 "
                  "model.mask_head.channels=16 "
                  "model.mask_head.convolutions=2 model.pooling.size=2 "
                  "model.frozen_stages=4"),
          variant("keypoints, rotated boxes",
                  "model.keypoints=true model.skeleton.names=[a,b,c] model.skeleton.flip=[1,0,2] "
                  "model.keypoint_head.size=16 "
                  "model.keypoint_head.channels=16 model.keypoint_head.convolutions=1 "
                  "model.keypoint_head.margin=0.125 "
                  "model.rotated=true model.pooling.size=2 model.frozen_stages=4")};
}

at::Tensor detection_scores(const Detector& detector) {
  const at::Tensor pixels = Noise().uniform({kSmallImage.height, kSmallImage.width, 3}, 0, 256).to(at::kByte);
  std::vector<Detection> found;
  for (int run = detector.is_on_gpu() ? 0 : kSmallRuns - 1; run < kSmallRuns; ++run)
    found = detector.detect(pixels.const_data_ptr<uint8_t>(), kSmallImage);
  std::vector<double> scores(found.size());
  std::ranges::transform(found, scores.begin(), &Detection::score);
  return at::tensor(scores, at::kDouble);
}

at::Tensor detection_scores(const Model& model, PlanContext plans) {
  plans.placement.compute_type = compute_type(model.config.test.precision, at::kCPU);
  return detection_scores(Detector(std::make_unique<FoldedModel>(model, plans), 1));
}

Tensors step_values(const Model& model, const PlanContext& plans) {
  const c10::Device device = plans.placement.device;
  const auto turn = take_turn(device);
  Config config = model.config;
  resolve_optimizer(config.train);
  const auto classes = static_cast<int>(model.classes.size());
  TrainStep step(config, classes, model.weights, plans);
  const at::Tensor loss_scale = step.parameters().flat().scalars[kLossScale];
  const RandomInput host = random_input(config, classes, {kSmallImage, kSmallImage}, 3);
  const StepInput input{host.layout, host.buffer.to(device)};
  at::Tensor result;
  for (int run = device.is_cpu() ? kSmallRuns - 1 : 0; run < kSmallRuns; ++run) result = step(input, {});

  Tensors values{result.slice(0, kFirstLossTerm).cpu()};
  const auto gradients = step.parameters().named_gradients();
  for (const char* prefix : {"backbone.body.", "backbone.fpn.", "rpn.", "roi_heads.box_", "roi_heads.mask_",
                             "roi_heads.keypoint_", "roi_heads.rotated_"}) {
    Tensors parts;
    for (const auto& [name, gradient] : gradients) {
      if (name.starts_with(prefix)) parts.push_back(gradient.cpu().flatten());
    }
    if (!parts.empty()) values.push_back(at::cat(parts).to(at::kDouble).div(loss_scale.cpu()));
  }
  return values;
}

}  // namespace frcnn
