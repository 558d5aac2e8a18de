// The CPU's plans that run the kernels of ops/convolution/.

#include "detection/model/plans/plan.h"
#include "ops/convolve.h"
#include "ops/cpu/machine.h"
#include "ops/maps.h"

namespace frcnn {
namespace {

template <bool kByWinograd>
class OwnKernels : public ConvolutionPlan {
 public:
  using ConvolutionPlan::ConvolutionPlan;

  void keep(const at::Tensor& weight) override { kept_ = how_.pack(flat_if_linear(weight)); }
  bool reads_weight() const override { return !kept_; }

  Tensors apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                int uses) const override {
    return ConvolutionPlan::apply(flat_if_linear(input), flat_if_linear(weight), epilogue, uses);
  }

  at::Tensor forward(const at::Tensor& input, const at::Tensor& weight,
                     const Epilogue& epilogue) const override {
    return how_.forward(input, kept_ ? *kept_ : how_.pack(weight), epilogue);
  }

  ConvolutionGradients backward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& gradient,
                                std::array<bool, 3> wanted) const override {
    ConvolutionGradients of;
    if (wanted[0]) {
      of.input = how_.stride == 1 ? how_.input_gradient(weight, gradient)
                 : windows_tile(input)
                     ? tiled_input_gradient(weight, gradient)
                     : ConvolutionPlan::backward(input, weight, gradient, {true, false, false}).input;
    }
    if (wanted[1]) of.weight = how_.weight_gradient(input, gradient);
    if (wanted[2]) of.bias = sum_channels(gradient);
    return of;
  }

 private:
  at::Tensor flat_if_linear(const at::Tensor& maps) const {
    return layer_.linear ? as_cells(as_rows(maps)) : maps;
  }

  bool windows_tile(const at::Tensor& input) const {
    return how_.side == how_.stride && how_.padding == 0 && input.size(2) % how_.side == 0 &&
           input.size(3) % how_.side == 0;
  }

  // Each window's gradient is that of a linear layer's input.
  at::Tensor tiled_input_gradient(const at::Tensor& weight, const at::Tensor& gradient) const {
    const at::Tensor windows = CpuConvolution{}.input_gradient(as_cells(as_rows(weight)), gradient);
    const int64_t side = how_.side, images = gradient.size(0), height = gradient.size(2),
                  width = gradient.size(3), channels = weight.size(1);
    return windows.permute({0, 2, 3, 1})
        .view({images * height, width, side, side * channels})
        .transpose(1, 2)
        .reshape({images, height * side, width * side, channels})
        .permute({0, 3, 1, 2});
  }

  CpuConvolution how_{layer_.linear ? 1 : layer_.kernel, layer_.stride, layer_.padding, kByWinograd};
  std::optional<CpuConvolution::Filters> kept_;
};

bool has_kernels(const Layer& layer, const Placement& placement) {
  return placement.device.is_cpu() && layer.groups == 1 &&
         (placement.compute_type == at::kFloat || placement.compute_type == at::kBFloat16);
}

// oneDNN has code for AMX and for other processors than x86.
bool beats_onednn(const Placement& placement) {
  return cpu::usable_vectors() != cpu::Vectors::kBaseline &&
         (placement.compute_type == at::kFloat || !cpu::has_matrix_tiles());
}

bool can_run_winograd(const Layer& layer, const Placement& placement) {
  return has_kernels(layer, placement) && !layer.linear && layer.kernel == 3 && layer.stride == 1 &&
         layer.padding == 1 && layer.in_channels % 16 == 0 && layer.out_channels % 16 == 0;
}

bool is_winograd_better(const Layer& layer, const Placement& placement) {
  // The transforms cost as the sum of the channels does, and the products that they save as the product.
  const int least = placement.compute_type == at::kFloat ? 32 : 64;
  return beats_onednn(placement) && std::min(layer.in_channels, layer.out_channels) >= least;
}

bool can_run_directly(const Layer& layer, const Placement& placement) {
  const bool has_pairs = placement.compute_type == at::kBFloat16 && cpu::multiplies_bf16();
  return has_kernels(layer, placement) &&
         (!has_pairs || layer.linear || layer.kernel == 1 || layer.out_channels % 2 == 0);
}

}  // namespace

constexpr PlanKind kWinograd{"Winograd convolutions", std::nullopt, make_plan<OwnKernels<true>>,
                             can_run_winograd, is_winograd_better};
const PlanKind kAlwaysWinograd{kWinograd.name, std::nullopt, kWinograd.make, can_run_winograd};
const PlanKind kDirect{"direct convolutions", std::nullopt, make_plan<OwnKernels<false>>, can_run_directly,
                       [](const Layer& layer, const Placement& placement) {
                         // An image's windows have rows too short to gather quickly where they overlap.
                         return beats_onednn(placement) &&
                                (layer.in_channels > 3 || layer.kernel == layer.stride);
                       }};

}  // namespace frcnn
