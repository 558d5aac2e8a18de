// Each plan that a device takes, forward and backward, against the plain one.

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <cmath>

#include "detection/device/device.h"
#include "detection/device/graph_pool.h"
#include "detection/doctor/checks.h"

namespace frcnn {
namespace {

constexpr int kOutputs = 64;
constexpr int kSide = 16;

// Without a residual, LibTorch hands cuDNN the unwritten output as a summand with the factor 0. In a new pool
// that has been filled, every small tensor starts out as NaN.
Tensors on_poisoned_memory(const Subject& subject, const std::function<Tensors()>& work) {
  const c10::Device device = subject.device;
  if (device.is_cpu() || !GraphPool::is_usable(subject.failed)) return work();
  Tensors results;
  const auto poison_and_work = [&] {
    Tensors blocks(16);
    for (at::Tensor& block : blocks)
      block = at::empty({1 << 20}, at::TensorOptions(device).dtype(at::kByte)).fill_(255);
    blocks.clear();
    results = work();
    for (at::Tensor& result : results) result = result.cpu();
  };
  GraphPool().lend(poison_and_work, /*only_this_stream=*/true);
  return results;
}

// `in` has the input, the weight, the bias, and a map that serves as the residual and as the output's
// gradient.
Tensors results_of(const Tensors& in, const Layer& layer, const PlanKind& kind,
                   const FailedPaths& failed = {}) {
  const Plan plan = kind.make(layer, {{in[0].device(), in[0].scalar_type()}, failed});
  Tensors leaves{in[1].requires_grad_(), in[2].requires_grad_()};
  if (layer.in_channels > 3) leaves.push_back(in[0].requires_grad_());
  // Without a ReLU, so that rounding decides nothing.
  Tensors results = torch::autograd::grad(plan->apply(in[0], in[1], {in[2]}, 1), leaves, {in[3]});
  const at::NoGradGuard no_gradients;
  for (const at::Tensor& residual : {at::Tensor(), in[3]})
    results.push_back(plan->apply(in[0], in[1], {in[2], residual, false, true}, 1).front());
  return results;
}

Deviation measure(const Subject& subject, const PlanKind& kind,
                  const std::vector<std::pair<Layer, at::ScalarType>>& cases) {
  Deviation worst;
  Noise noise;
  for (const auto& each : cases) {
    const auto& [layer, type] = each;
    const int side = layer.linear ? layer.kernel : kSide;
    const int result_side = (side + 2 * layer.padding - layer.kernel) / layer.stride + 1;
    const Tensors tensors{noise.normal({2, layer.in_channels, side, side}, type),
                          noise.normal(layer.weight_shape(), type,
                                       1 / (layer.kernel * std::sqrt(layer.in_channels / layer.groups))),
                          noise.normal({kOutputs}, type),
                          noise.normal({2, kOutputs, result_side, result_side}, type)};
    const auto op = [&](const Tensors& in) {
      return on_poisoned_memory(subject, [&] { return results_of(in, each.first, kind, subject.failed); });
    };
    const auto plain = [&](const Tensors& in) { return results_of(in, each.first, kPlain); };
    worst.keep_worse(compare_op(subject, tensors, tensors.size(), op, /*roundings=*/4, plain));
  }
  return worst;
}

}  // namespace

std::vector<Check> convolution_checks(const Subject& subject) {
  const std::vector<Layer> before_relus{
      {.in_channels = 64, .kernel = 3, .padding = 1},
      {.in_channels = 64, .kernel = 3, .stride = 2, .padding = 1, .groups = 8},
      {.in_channels = 128},
      {.in_channels = 3, .kernel = 7, .stride = 2, .padding = 3},
      {.in_channels = 32, .kernel = 3, .linear = true}};
  // No ReLU follows ConvNeXt's layers, so it does not matter whether cuDNN could fuse one.
  std::vector<Layer> all{{.in_channels = kOutputs, .kernel = 7, .padding = 3, .groups = kOutputs},
                         {.in_channels = 3, .kernel = 4, .stride = 4},
                         {.in_channels = 40, .kernel = 2, .stride = 2}};
  all.insert(all.end(), before_relus.begin(), before_relus.end());
  std::vector<at::ScalarType> types = checked_types(subject.device);
  if (subject.device.is_cpu()) {
    const at::ScalarType fast = compute_type(Precision::kFast, subject.device);
    std::erase_if(types, [&](at::ScalarType type) { return type != at::kFloat && type != fast; });
  }
  std::vector<Check> checks;
  // The plain ones come first, since the others build on them.
  auto kinds = kPlanKinds;
  std::ranges::reverse(kinds);
  for (const PlanKind* kind : kinds) {
    std::vector<std::pair<Layer, at::ScalarType>> cases;
    for (const at::ScalarType type : types) {
      const Placement placement{subject.device, type};
      for (Layer layer : kind == &kCudnnFused ? before_relus : all) {
        layer.out_channels = kOutputs;
        if (kind->can_run(layer, placement) && kind->is_better(layer, placement))
          cases.emplace_back(layer, type);
      }
    }
    if (!cases.empty())
      checks.push_back(
          {kind->name, kind->path, [&subject, kind, cases] { return measure(subject, *kind, cases); }});
  }
  return checks;
}

}  // namespace frcnn
