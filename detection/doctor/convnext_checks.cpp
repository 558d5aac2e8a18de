// ConvNeXt's kernels, forward and backward. They are a fast path, so one that is wrong is given up.

#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/autograd.h>

#include "detection/doctor/checks.h"
#include "ops/convnext.h"

namespace frcnn {
namespace {

enum Input { kMap, kBias, kWeight, kShift, kFactors, kGradient };

// `op` has a gradient by the first `leaves` inputs.
Deviation measure(const Subject& subject, int leaves, at::Tensor (*op)(const Tensors&)) {
  Deviation worst;
  Noise noise;
  for (const at::ScalarType type : checked_types(subject.device)) {
    // A cell is some lanes of a warp, or more than one pack for each lane.
    for (const auto& [channels, side] : {std::pair{40, 7}, {320, 2}}) {
      const Tensors inputs{noise.normal({2, channels, side, side}, type),
                           noise.normal({channels}, type),
                           noise.normal({channels}),
                           noise.normal({channels}),
                           at::tensor({1.25F, 0.5F}),
                           noise.normal({2, channels, side, side}, type)};
      worst.keep_worse(compare_op(subject, inputs, inputs.size(), [&](const Tensors& in) {
        const Tensors learning(in.begin(), in.begin() + leaves);
        for (const at::Tensor& leaf : learning) leaf.requires_grad_();
        const at::Tensor output = op(in);
        Tensors results = torch::autograd::grad({output}, learning, {in[kGradient]});
        results.push_back(output);
        return results;
      }));
    }
  }
  return worst;
}

}  // namespace

std::vector<Check> convnext_checks(const Subject& subject) {
  const auto check = [&](const char* name, int leaves, at::Tensor (*op)(const Tensors&)) {
    return Check{name, FastPath::kFusedConvNext,
                 [&subject, leaves, op] { return measure(subject, leaves, op); }};
  };
  return {check("LayerNorm", 4,
                [](const Tensors& in) {
                  return apply_layer_norm(in[kMap], in[kBias], {in[kWeight], in[kShift], 1e-6});
                }),
          check("GELU", 2, [](const Tensors& in) { return apply_gelu(in[kMap], in[kBias]); }),
          check("layer scale", 3, [](const Tensors& in) {
            return apply_layer_scale(in[kMap], in[kBias], {in[kGradient], in[kWeight], in[kFactors]});
          })};
}

}  // namespace frcnn
