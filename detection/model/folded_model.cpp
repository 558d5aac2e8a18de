#include "detection/model/folded_model.h"

#include "common/error.h"
#include "detection/io/weight_check.h"
#include "detection/model/device.h"

namespace frcnn {

FoldedModel::FoldedModel(const Model& model, c10::Device device)
    : config(model.config),
      placement{device, compute_type(config.test.precision, device)},
      network(describe_network(config.model, static_cast<int>(model.classes.size()))) {
  if (const std::string mismatch = find_mismatch(model.weights, list_tensors(network)); !mismatch.empty()) {
    throw InputError(
        "the weights do not fit the config: {}; keys that shape the network cannot be overridden", mismatch);
  }
  for (const Layer& layer : network.layers) {
    weights.push_back(constant_layer(network, layer, model.weights, placement));
  }
}

}  // namespace frcnn
