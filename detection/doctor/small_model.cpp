#include "detection/doctor/small_model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "detection/model/device_batch.h"
#include "detection/network/tensors.h"
#include "detection/train/train_step.h"

namespace frcnn {
namespace {

constexpr int kClasses = 3;
constexpr ImageSize kImage{64, 64};  // It has 341 cells on its five maps.
constexpr int kRuns = 3;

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

}  // namespace

Model small_model(const std::vector<std::string>& overrides) {
  Model model;
  model.config = parse_config(kConfig, "the small model");
  apply_overrides(model.config, overrides);
  resolve_optimizer(model.config.train);
  model.classes.resize(kClasses);
  model.weights = initial_weights(describe_network(model.config.model, kClasses), {}, 0);
  Noise noise;
  for (const auto& [name, tensor] : model.weights) {
    const at::Tensor values = as_tensor(tensor);
    if (name.starts_with("rpn.head.bbox_pred")) {
      values.zero_();
    } else if (name.ends_with(".bias")) {
      values.copy_(noise.normal(values.sizes(), at::kFloat, 0.1));
    }
  }
  return model;
}

Tensors step_values(const Model& model, c10::Device device, at::ScalarType type, const PlanKind* forced) {
  TrainStep step(model.config, kClasses, model.weights, {device, type}, nullptr, forced);
  const at::Tensor loss_scale = step.parameters().flat().scalars[kLossScale];
  if (type == at::kHalf) loss_scale.fill_(1024);  // From its usual start, it would first have to fall.
  const RandomInput host = random_input(model.config, kClasses, {kImage, kImage}, 3);
  const StepInput input{host.layout, host.buffer.to(device)};
  at::Tensor result;
  for (int run = device.is_cpu() ? kRuns - 1 : 0; run < kRuns; ++run) result = step(input, {});

  Tensors values{result.slice(0, kFirstLossTerm).cpu()};
  const auto gradients = step.parameters().named_gradients();
  for (const char* prefix : {"backbone.body.", "backbone.fpn.", "rpn.", "roi_heads."}) {
    Tensors parts;
    for (const auto& [name, gradient] : gradients) {
      if (name.starts_with(prefix)) parts.push_back(gradient.cpu().flatten());
    }
    if (!parts.empty()) values.push_back(at::cat(parts).to(at::kDouble).div(loss_scale.cpu()));
  }
  return values;
}

at::Tensor detection_scores(const Detector& detector) {
  const at::Tensor pixels = Noise().uniform({kImage.height, kImage.width, 3}, 0, 256).to(at::kByte);
  std::vector<Detection> found;
  for (int run = detector.is_on_gpu() ? 0 : kRuns - 1; run < kRuns; ++run)
    found = detector.detect(pixels.const_data_ptr<uint8_t>(), kImage);
  std::vector<double> scores(found.size());
  std::ranges::transform(found, scores.begin(), &Detection::score);
  return at::tensor(scores, at::kDouble);
}

}  // namespace frcnn
