#include "detection/infer/folded_model.h"

#include <ATen/ops/zeros.h>

#include "common/error.h"
#include "data/dataset/classes.h"
#include "detection/device/device.h"
#include "detection/heads/detector.h"
#include "detection/network/tensors.h"

namespace frcnn {

namespace {

NetworkWeights fold_layers(const Network& network, const TensorMap& tensors, const Placement& placement,
                           NetworkWeights layers) {
  if (const std::string mismatch = find_mismatch(tensors, list_tensors(network)); !mismatch.empty()) {
    throw InputError(
        "the weights do not fit the config: {}; keys that shape the network cannot be overridden", mismatch);
  }
  layers.resize(network.layers.size());
  for (size_t index = 0; index < layers.size(); ++index) {
    const at::Tensor& ready = layers[index].weight;
    if (!ready.defined() || ready.scalar_type() != placement.compute_type)
      layers[index] = constant_layer(network.layers[index], tensors, placement);
  }
  merge_shortcut_biases(layers, network, tensors);
  return layers;
}

at::Tensor chosen_labels(const Model& model, c10::Device device) {
  if (model.config.test.classes.empty()) return {};
  const std::vector<bool> chosen = chosen_classes(model.classes, model.config.test.classes);
  const at::Tensor labels = at::zeros({1 + std::ssize(chosen)}, at::kBool);
  std::ranges::copy(chosen, labels.data_ptr<bool>() + 1);
  return labels.to(device);
}

}  // namespace

FoldedModel::FoldedModel(const Model& model, const PlanContext& plans, NetworkWeights ready)
    : config(model.config),
      placement(plans.placement),
      network(describe_network(config.model, static_cast<int>(model.classes.size()))),
      weights(fold_layers(network, model.weights, placement, std::move(ready))),
      runner(network, weights, plans),
      is_chosen(chosen_labels(model, placement.device)) {
  const Skeleton skeleton = config.model.shapes().skeleton;
  for (const ClassInfo& entry : model.classes)
    lacked_keypoints.push_back(skeleton.points_lacked_by(entry.name));
  for (int layer = 0; layer < std::ssize(weights); ++layer) {
    if (network.layers[layer].has_weight && !runner.reads_weight(layer))
      weights[layer].weight = weights[layer].weight.to(at::kMeta);
  }
}

PlanContext inference_plans(const Config& config, const DeviceContext& context) {
  const c10::Device device = context.device();
  return plan_context(config, {device, compute_type(config.test.precision, device)}, context.failed());
}

}  // namespace frcnn
