#pragma once

#include <array>
#include <memory>

#include "detection/config/config.h"
#include "detection/device/fast_paths.h"
#include "detection/model/layer_weights.h"
#include "ops/epilogue.h"

namespace frcnn {

using Tensors = std::vector<at::Tensor>;

struct ConvolutionGradients {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;
};

struct PlanKind;

extern const PlanKind kSubsampled, kWinograd, kAlwaysWinograd, kDirect, kDepthwise, kMatrixProduct,
    kBlockedStem, kCudnnFused, kPlain;

// In the order of preference.
inline constexpr std::array kPlanKinds{&kSubsampled,    &kWinograd,    &kDirect,     &kDepthwise,
                                       &kMatrixProduct, &kBlockedStem, &kCudnnFused, &kPlain};

// All that the choice of a plan depends on, beside the layer.
struct PlanContext {
  Placement placement;
  FailedPaths failed;
  std::vector<const PlanKind*> kinds{kPlanKinds.begin(), kPlanKinds.end()};  // The last can run any layer.
  bool has_convnext_kernels = true;
  bool skips_padding = false;  // The host may read how many rows are real, which on a GPU would be a wait.
};

// With the plans that the keys under `gpu` and `cpu` allow.
PlanContext plan_context(const Config& config, const Placement& placement, const FailedPaths& failed = {});

// How one layer convolves. This class is the plain way, LibTorch's. A plan with kernels of its own overrides
// `forward` and `backward`; one that rewrites the layer as another overrides `apply`.
class ConvolutionPlan {
 public:
  ConvolutionPlan(Layer layer, const PlanContext& context)
      : layer_(std::move(layer)), failed_(context.failed) {}
  virtual ~ConvolutionPlan() = default;

  // Promises that every call will bring this very weight, which the plan may therefore pack once.
  virtual void keep(const at::Tensor& /*weight*/) {}
  // Whether `forward` still reads the values of the weight that it is brought.
  virtual bool reads_weight() const { return true; }

  // False for a plan that has so far left every call to the plain way.
  virtual bool has_served() const { return true; }

  // With autograd, which the plan must outlive. It gives its result under up to `uses` aliases, one for each
  // consumer, so that the backward pass sums their gradients in the pass that applies the ReLU's mask.
  virtual Tensors apply(const at::Tensor& input, const at::Tensor& weight, const Epilogue& epilogue,
                        int uses) const;

  virtual at::Tensor forward(const at::Tensor& input, const at::Tensor& weight,
                             const Epilogue& epilogue) const;
  // `gradient` is by the bare convolution's output. `wanted` is in the order of the result's fields.
  virtual ConvolutionGradients backward(const at::Tensor& input, const at::Tensor& weight,
                                        const at::Tensor& gradient, std::array<bool, 3> wanted) const;

 protected:
  virtual bool needs_widening(const at::Tensor& input) const;  // to float32

  Layer layer_;
  FailedPaths failed_;
};

using Plan = std::unique_ptr<ConvolutionPlan>;

inline bool for_any_layer(const Layer& /*layer*/, const Placement& /*placement*/) { return true; }

struct PlanKind {
  const char* name;
  std::optional<FastPath> path;  // that is given up if it fails
  Plan (*make)(const Layer& layer, const PlanContext& context);
  bool (*can_run)(const Layer& layer, const Placement& placement) = for_any_layer;
  bool (*is_better)(const Layer& layer, const Placement& placement) = for_any_layer;  // than the later kinds
};

template <typename Class>
Plan make_plan(const Layer& layer, const PlanContext& context) {
  return std::make_unique<Class>(layer, context);
}

const PlanKind& choose_plan(const Layer& layer, const PlanContext& context);

inline Plan plan_convolution(const Layer& layer, const PlanContext& context) {
  return choose_plan(layer, context).make(layer, context);
}

}  // namespace frcnn
