#include "detection/model/layer_weights.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

namespace frcnn {
namespace {

at::Tensor copy_of(const at::Tensor& source, const at::TensorOptions& options) {
  const auto format = source.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  return at::empty(source.sizes(), options, format).copy_(source);
}

}  // namespace

at::Tensor as_tensor(const HostTensor& host) {
  TORCH_CHECK(host.type == DType::kF32 || host.type == DType::kF64,
              "as_tensor needs float32 or float64 values");
  return at::from_blob(const_cast<std::byte*>(host.bytes.data()), host.shape,
                       host.type == DType::kF32 ? at::kFloat : at::kDouble);
}

HostTensor to_host(const at::Tensor& tensor, const std::vector<int64_t>& shape) {
  HostTensor host = zero_tensor(DType::kF32, shape);
  as_tensor(host).view(tensor.sizes()).copy_(tensor.detach());
  return host;
}

LayerWeights constant_layer(const Layer& layer, const TensorMap& weights, const Placement& placement) {
  LayerWeights result;
  if (layer.has_weight) {
    const FoldedLayer folded = fold_layer(layer, weights);
    result.weight = copy_of(as_tensor(folded.weight).view(layer.weight_shape()), placement.compute());
    if (folded.bias) result.bias = copy_of(as_tensor(*folded.bias), placement.compute());
  }
  if (layer.norm_kind == Norm::kNone || layer.has_linear_norm()) return result;
  result.norm_weight = copy_of(as_tensor(weights.at(layer.norm + ".weight")), placement.master());
  result.norm_bias = copy_of(as_tensor(weights.at(layer.norm + ".bias")), placement.master());
  return result;
}

void merge_shortcut_biases(NetworkWeights& layers, const Network& network, const TensorMap& weights) {
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = network.layers[index];
    if (layer.shortcut < 0 || !layer.has_batch_norm() || !layers[index].bias.defined()) continue;
    const HostTensor own = fold_norm(layer, weights).shift;
    const HostTensor added = fold_norm(network.layers[layer.shortcut], weights).shift;
    layers[index].bias = copy_of(as_tensor(own).add(as_tensor(added)), layers[index].bias.options());
    layers[layer.shortcut].bias = at::Tensor();
  }
}

}  // namespace frcnn
