// Writes small graphs as ONNX, with their input and what LibTorch makes of it, for
// tests/cli/test_graph_ops.py to repeat in ONNX Runtime.
//
//   frcnn_graph_probe FOLDER

#include <ATen/Context.h>
#include <ATen/ops/randn.h>

#include "detection/deploy/onnx/layers.h"
#include "detection/heads/detector.h"
#include "detection/io/safetensors.h"
#include "detection/model/runner.h"
#include "detection/network/builder.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

constexpr int kChannels = 8;
constexpr int kSide = 6;

using Case = std::function<GraphValue(GraphBuilder&, GraphValue input)>;

Layer layer(const std::string& name, Layer sizes, Norm norm = Norm::kNone) {
  sizes.name = name;
  sizes.norm = name + "_norm";
  sizes.norm_kind = norm;
  sizes.norm_epsilon = 0.02;
  sizes.out_channels = kChannels;
  return sizes;
}

std::map<std::string, Case> cases() {
  std::map<std::string, Case> all;
  for (const auto& [name, op] : {std::pair("max_pool", Op::kMaxPool),
                                 {"subsample", Op::kSubsample},
                                 {"average_pool", Op::kAveragePool}})
    all[name] = [op](GraphBuilder& builder, GraphValue input) {
      return builder.apply(Node{.op = op}, input);
    };
  for (const Norm norm :
       {Norm::kNone, Norm::kFrozen, Norm::kBatch, Norm::kGroup, Norm::kLayer, Norm::kScale}) {
    for (const bool has_bias : {false, true}) {
      const std::string variant = fmt::format("_norm{}_bias{}", static_cast<int>(norm), has_bias);
      all["convolution" + variant] = [=](GraphBuilder& builder, GraphValue input) {
        return builder.apply(layer("a", {.kernel = 3, .padding = 1, .groups = 2, .has_bias = has_bias}, norm),
                             input, {.residual = input.index, .activation = Activation::kRelu});
      };
      all["linear" + variant] = [=](GraphBuilder& builder, GraphValue input) {
        const GraphValue means = builder.apply(Node{.op = Op::kAveragePool}, input);
        return builder.apply(layer("a", {.kernel = kSide, .has_bias = has_bias, .linear = true}, norm), input,
                             {.residual = means.index});
      };
    }
  }
  all["unpadded_and_upsampled"] = [](GraphBuilder& builder, GraphValue input) {
    const GraphValue half = builder.apply(layer("a", {.kernel = 2, .stride = 2}), input);
    return builder.apply(layer("b", {}), input, {.residual = half.index, .upsample_residual = true});
  };
  all["gelu_and_norm"] = [](GraphBuilder& builder, GraphValue input) {
    const GraphValue bent = builder.apply(layer("a", {}), input, {.activation = Activation::kGelu});
    return builder.apply(layer("b", {.has_weight = false}, Norm::kLayer), bent, {.op = Op::kNorm});
  };
  return all;
}

HostTensor on_host(const at::Tensor& tensor) { return to_host(tensor, tensor.sizes().vec()); }

void write_case(const fs::path& stem, const Case& build) {
  Network network = describe_network(load_config("tiny").model, 1);
  Graph graph;
  GraphBuilder builder(network.layers, graph, 0.01);
  const GraphValue result = build(builder, {0, kChannels});
  builder.output(result);
  TensorMap tensors;
  for (const TensorSpec& spec : list_tensors(network)) {
    const at::Tensor values = at::randn(spec.shape).mul(0.3);
    tensors[spec.name] = on_host(spec.role == TensorRole::kRunningVariance ? values.exp() : values);
  }
  const Placement placement{at::kCPU, at::kFloat};
  NetworkWeights weights;
  for (const Layer& each : network.layers) weights.push_back(constant_layer(each, tensors, placement));
  const at::Tensor input = at::randn({2, kChannels, kSide, kSide}).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor maps = NetworkRunner(network, weights, {placement}).run(graph, input).front();
  const at::Tensor output = result.is_rows ? as_rows(maps) : maps;

  TensorFile file{{{"input", on_host(input)}, {"output", on_host(output)}}};
  for (const Node& node : graph.nodes) {
    file.metadata["Op"] += fmt::format("{} ", static_cast<int>(node.op));
    file.metadata["Activation"] += fmt::format("{} ", static_cast<int>(node.activation));
    if (node.layer >= 0)
      file.metadata["Norm"] += fmt::format("{} ", static_cast<int>(network.layers[node.layer].norm_kind));
  }
  write_safetensors(stem.string() + ".safetensors", file);
  OnnxGraph onnx;
  const OnnxValue value = onnx.input("input", DType::kF32, {2, kChannels, kSide, kSide});
  std::vector<OnnxGraph::Side> shape;
  for (const int64_t side : output.sizes()) shape.emplace_back(static_cast<int>(side));
  onnx.output("output", OnnxLayers(onnx, network, tensors, false).apply(graph, value).front(), DType::kF32,
              shape);
  onnx.save(stem.string() + ".onnx", {});
}

}  // namespace
}  // namespace frcnn

// NOLINTNEXTLINE(bugprone-exception-escape): an uncaught error fails the test that runs this, as it should.
int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const frcnn::fs::path folder = argv[1];
  at::manual_seed(0);
  for (const auto& [name, build] : frcnn::cases()) frcnn::write_case(folder / "ops" / name, build);
}
