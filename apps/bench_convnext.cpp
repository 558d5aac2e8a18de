// ConvNeXt's kernels beside LibTorch's plain way, on the first and third stage of `small`.

#include <ATen/core/grad_mode.h>
#include <ATen/ops/gelu.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "apps/bench.h"
#include "common/error.h"
#include "detection/doctor/checks.h"
#include "ops/convnext_mlp.h"

namespace frcnn {
namespace {

using Row = nlohmann::ordered_json;
using Op = std::function<at::Tensor(const Tensors&)>;

constexpr double kEpsilon = 1e-6;

struct Case {
  const char* name;
  Tensors inputs;
  Op ours;
  Op plain;
};

at::Tensor per_channel(const at::Tensor& values, const at::Tensor& map) {
  return values.to(map.scalar_type()).view({1, -1, 1, 1});
}

at::Tensor plain_norm(const at::Tensor& map, const at::Tensor& weight, const at::Tensor& shift) {
  return apply_live_norm(
      map,
      {.norm_kind = Norm::kLayer, .norm_epsilon = kEpsilon, .out_channels = static_cast<int>(map.size(1))},
      {.norm_weight = weight, .norm_bias = shift}, {});
}

// It takes the map, the weight and perhaps the bias.
Op convolution(const PlanKind& kind, const Layer& layer, const Placement& placement) {
  return [plan = std::shared_ptr(kind.make(layer, {placement}))](const Tensors& in) {
    return plan->apply(in[0], in[1], {in.size() > 2 ? in[2] : at::Tensor()}, 1).front();
  };
}

std::vector<Case> cases_for(const Placement& placement, int batch, int channels, ImageSize size) {
  Noise noise;
  const at::ScalarType type = placement.compute_type;
  const auto map = [&](int width) { return noise.normal({batch, width, size.height, size.width}, type); };
  const auto bias = [&](int width) { return noise.normal({width}, type); };
  const auto floats = [&] { return noise.normal({channels}); };
  const auto weight = [&](const Layer& layer) {
    return noise.normal(layer.weight_shape(), type,
                        1 / (layer.kernel * std::sqrt(layer.in_channels / layer.groups)));
  };
  const auto biased = [](const Tensors& in) { return in[0].add(per_channel(in[1], in[0])); };
  std::vector<Case> cases;
  cases.push_back({"layer_norm", Tensors{map(channels), bias(channels), floats(), floats()},
                   [](const Tensors& in) { return apply_layer_norm(in[0], in[1], {in[2], in[3], kEpsilon}); },
                   [=](const Tensors& in) { return plain_norm(biased(in), in[2], in[3]); }});
  cases.push_back({"gelu", Tensors{map(4 * channels), bias(4 * channels)},
                   [](const Tensors& in) { return apply_gelu(in[0], in[1]); },
                   [=](const Tensors& in) { return at::gelu(biased(in)); }});
  cases.push_back({"layer_scale", Tensors{map(channels), bias(channels), floats(), map(channels)},
                   [](const Tensors& in) { return apply_layer_scale(in[0], in[1], {in[3], in[2]}); },
                   [=](const Tensors& in) { return biased(in).mul(per_channel(in[2], in[0])).add(in[3]); }});
  if (!placement.device.is_cpu()) return cases;

  const Layer depthwise{
      .in_channels = channels, .out_channels = channels, .kernel = 7, .padding = 3, .groups = channels};
  cases.push_back({"depthwise", Tensors{map(channels), weight(depthwise)},
                   convolution(kDepthwise, depthwise, placement), convolution(kPlain, depthwise, placement)});
  const Layer fc1{.in_channels = channels, .out_channels = 4 * channels};
  const Layer fc2{.in_channels = 4 * channels, .out_channels = channels};
  cases.push_back(
      {"mlp",
       Tensors{map(channels), bias(channels), floats(), floats(), weight(fc1), bias(4 * channels),
               weight(fc2), bias(channels), floats(), map(channels)},
       [](const Tensors& in) {
         return apply_mlp(in[0], {in[1], LayerNorm{in[2], in[3], kEpsilon}, PointwiseLayer{in[4], in[5]},
                                  PointwiseLayer{in[6], in[7]}, ScaledResidual{in[9], in[8]}});
       },
       [=, widen = convolution(kPlain, fc1, placement),
        narrow = convolution(kPlain, fc2, placement)](const Tensors& in) {
         const at::Tensor hidden = at::gelu(widen({plain_norm(biased(in), in[2], in[3]), in[4], in[5]}));
         return narrow({hidden, in[6], in[7]}).mul(per_channel(in[8], in[0])).add(in[9]);
       }});
  return cases;
}

// The gradients by all inputs, and then the result.
Tensors both_passes(const Op& op, const Tensors& inputs, const at::Tensor& gradient) {
  const at::Tensor output = op(inputs);
  Tensors results = torch::autograd::grad({output}, inputs, {gradient});
  results.push_back(output);
  return results;
}

Row time_case(const Case& each, const Placement& placement) {
  Tensors inputs, floats;
  for (const at::Tensor& input : each.inputs) {
    inputs.push_back(input.to(placement.device).detach().requires_grad_());
    floats.push_back(input.to(at::kFloat).detach().requires_grad_());
  }
  const at::Tensor gradient = Noise().normal(inputs[0].sizes(), placement.compute_type).flip(3);
  const at::Tensor upstream = gradient.to(placement.device).contiguous(at::MemoryFormat::ChannelsLast);
  const Tensors got = both_passes(each.ours, inputs, upstream);
  const Tensors wanted = both_passes(each.plain, floats, gradient.to(at::kFloat));
  for (size_t index = 0; index < got.size(); ++index) {
    const double error = relative_error(got[index], wanted[index]);
    if (!(error <= (placement.compute_type == at::kFloat ? 1e-4 : 1e-2)))
      throw RunError("{} differs from its reference by {:.1e} in relative norm", each.name, error);
  }
  Row row = {{"job", each.name},
             {"device", placement.device.str()},
             {"dtype", c10::getDtypeNames(placement.compute_type).first},
             {"batch", inputs[0].size(0)},
             {"channels", inputs[0].size(1)}};
  for (const std::string prefix : {"", "plain_"}) {
    const Op& op = prefix.empty() ? each.ours : each.plain;
    row[prefix + "forward_ms"] = median_ms(placement.device, [&] {
      const at::NoGradGuard no_gradients;
      op(inputs);
    });
    row[prefix + "forward_backward_ms"] =
        median_ms(placement.device, [&] { both_passes(op, inputs, upstream); });
  }
  return row;
}

}  // namespace

Row bench_convnext(const c10::Device& device, const std::vector<int>& batches) {
  Row rows = Row::array();
  for (const int batch : batches) {
    for (const at::ScalarType type : {at::kFloat, checked_types(device).at(1)}) {
      for (const int stage : {0, 2}) {
        for (const Case& each : cases_for({device, type}, batch, 40 << stage, {96 >> stage, 160 >> stage}))
          rows.push_back(time_case(each, {device, type}));
      }
    }
  }
  return rows;
}

}  // namespace frcnn
