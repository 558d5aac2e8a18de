#include "detection/infer/folded_model.h"

#include <ATen/ops/zeros.h>

#include "common/error.h"
#include "data/dataset/classes.h"
#include "detection/device/device.h"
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

at::Tensor columns_of_chosen(const Model& model, c10::Device device) {
  if (model.config.test.classes.empty()) return {};
  const std::vector<bool> chosen = chosen_classes(model.classes, model.config.test.classes);
  const at::Tensor columns = at::zeros({1 + std::ssize(chosen)}, at::kBool);
  std::ranges::copy(chosen, columns.data_ptr<bool>() + 1);
  return columns.to(device);
}

}  // namespace

FoldedModel::FoldedModel(const Model& model, c10::Device device, NetworkWeights ready, const PlanKind* forced)
    : config(model.config),
      placement{device, compute_type(config.test.precision, device)},
      network(describe_network(config.model, static_cast<int>(model.classes.size()))),
      weights(fold_layers(network, model.weights, placement, std::move(ready))),
      runner(network, weights, {placement, config.gpu, forced, config.cpu}),
      chosen_columns(columns_of_chosen(model, device)) {
  for (int layer = 0; layer < std::ssize(weights); ++layer) {
    if (network.layers[layer].has_weight && !runner.reads_weight(layer))
      weights[layer].weight = weights[layer].weight.to(at::kMeta);
  }
}

}  // namespace frcnn
