#include "detection/network/tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace frcnn {

std::vector<TensorSpec> list_tensors(const Network& network) {
  std::vector<TensorSpec> tensors;
  for (int index = 0; index < std::ssize(network.layers); ++index) {
    const Layer& layer = network.layers[index];
    const int64_t out = layer.out_channels;
    std::vector<int64_t> shape = layer.weight_shape();
    if (layer.linear) shape = {out, shape[1] * shape[2] * shape[3]};
    if (layer.has_weight) tensors.push_back({layer.name + ".weight", shape, index, TensorRole::kWeight});
    if (layer.has_bias) tensors.push_back({layer.name + ".bias", {out}, index, TensorRole::kBias});
    if (layer.norm_kind == Norm::kNone) continue;
    tensors.push_back({layer.norm + ".weight", {out}, index, TensorRole::kNormWeight});
    if (layer.norm_kind == Norm::kScale) continue;
    tensors.push_back({layer.norm + ".bias", {out}, index, TensorRole::kNormBias});
    if (!layer.has_batch_norm()) continue;
    tensors.push_back({layer.norm + ".running_mean", {out}, index, TensorRole::kRunningMean});
    tensors.push_back({layer.norm + ".running_var", {out}, index, TensorRole::kRunningVariance});
  }
  return tensors;
}

std::string find_mismatch(const TensorMap& tensors, const std::vector<TensorSpec>& specs) {
  std::set<std::string> names;
  for (const TensorSpec& spec : specs) {
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) return fmt::format("'{}' is missing", spec.name);
    if (found->second.shape != spec.shape) {
      return fmt::format("'{}' has the shape {}, where the model needs {}", spec.name,
                         shape_text(found->second.shape), shape_text(spec.shape));
    }
    if (found->second.type != DType::kF32) return fmt::format("'{}' is not float32", spec.name);
    names.insert(spec.name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name)) return fmt::format("'{}' has no place in the model", name);
  }
  return {};
}

TensorMap take_class_tensors(TensorMap& tensors, const Network& network) {
  TensorMap taken;
  for (const TensorSpec& spec : list_tensors(network)) {
    if (network.layers[spec.layer].per_class) taken.insert(tensors.extract(spec.name));
  }
  return taken;
}

void copy_class_weights(const HostTensor& from, int count, const std::vector<int>& classes, HostTensor& to) {
  const size_t bytes = from.bytes.size() / count;
  for (size_t label = 0; label < classes.size(); ++label) {
    if (classes[label] >= 0)
      std::copy_n(&from.bytes.at(classes[label] * bytes), bytes, &to.bytes.at(label * bytes));
  }
}

}  // namespace frcnn
