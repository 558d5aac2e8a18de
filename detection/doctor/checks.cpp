#include "detection/doctor/checks.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "detection/device/device.h"
#include "detection/device/scoped_settings.h"

namespace frcnn {
namespace {

// For float32 it allows for the order of a long sum, and for exp and log, which differ between devices.
double cost_of_rounding(at::ScalarType type) {
  if (type == at::kBFloat16) return 0x1p-8;
  return type == at::kHalf ? 0x1p-11 : 2e-5;
}

struct NoReference : std::runtime_error {
  using std::runtime_error::runtime_error;
};

CheckResult run_check(const Check& check, const FailedPaths& failed) {
  CheckResult result{check.name, check.path, {HUGE_VAL}, ""};
  try {
    result.deviation = check.measure();
    if (check.path && failed.has(*check.path)) {
      result.problem = "a call failed";
    } else if (!result.deviation.is_within()) {
      result.problem = fmt::format("it differs from the CPU by {:.1e}, where {:.1e} is allowed",
                                   result.deviation.error, result.deviation.tolerance);
    }
  } catch (const NoReference& error) {
    result.problem = error.what();
    result.lacks_reference = true;
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;  // which says nothing of the values
    clear_last_error();
    result.problem = first_line_of(error);
  }
  if (check.path && result.has_failed())
    failed.give_up(*check.path, fmt::format("the check '{}' failed: {}", check.name, result.problem));
  return result;
}

struct ReferencePlan : ConvolutionPlan {
  using ConvolutionPlan::ConvolutionPlan;

  bool needs_widening(const at::Tensor& input) const override { return input.element_size() == 2; }
};

const PlanKind kReference{"reference convolutions", std::nullopt, make_plan<ReferencePlan>};

}  // namespace

PlanContext reference_plans(at::ScalarType type) {
  return {.placement = {at::kCPU, type}, .kinds = {&kReference}, .has_convnext_kernels = false};
}

void Deviation::keep_worse(const Deviation& other) {
  if (other.error / other.tolerance >= error / tolerance) *this = other;
}

void on_the_cpu(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    throw NoReference("the CPU gives no reference: " + first_line_of(error));
  }
}

std::vector<at::ScalarType> checked_types(c10::Device device) {
  if (device.is_cuda() && compute_type(Precision::kAuto, device) == at::kHalf) return {at::kFloat, at::kHalf};
  return {at::kFloat, at::kBFloat16, at::kHalf};
}

double relative_error(const at::Tensor& got, const at::Tensor& wanted) {
  if (got.sizes() != wanted.sizes()) return HUGE_VAL;
  const at::Tensor exact = wanted.detach().to(at::kDouble);
  const auto distance = got.detach().cpu().to(at::kDouble).sub(exact).norm().item<double>();
  const double error = distance == 0 ? 0 : distance / exact.norm().item<double>();
  return std::isnan(error) ? HUGE_VAL : error;
}

Noise::Noise() : generator_(at::detail::createCPUGenerator(1)) {}

at::Tensor Noise::normal(at::IntArrayRef shape, at::ScalarType type, double spread) {
  const auto format = shape.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  return at::empty(shape, at::kDouble).normal_(0, spread, generator_).to(type).contiguous(format);
}

at::Tensor Noise::uniform(at::IntArrayRef shape, double low, double high) {
  return at::empty(shape, at::kDouble).uniform_(low, high, generator_).to(at::kFloat);
}

Deviation compare_op(const Subject& subject, const Tensors& inputs, size_t features, const TensorOp& op,
                     double roundings, const TensorOp& reference) {
  Tensors exact;
  Tensors on_device;
  for (const at::Tensor& input : inputs) {
    exact.push_back(
        input.to(exact.size() < features ? at::kDouble : input.scalar_type(), false, /*copy=*/true));
    on_device.push_back(input.to(subject.device, input.scalar_type(), false, /*copy=*/true));
  }
  Tensors wanted, got;
  on_the_cpu([&] { wanted = (reference ? reference : op)(exact); });
  subject.run([&] { got = op(on_device); });
  Deviation worst;
  for (size_t index = 0; index < wanted.size(); ++index) {
    worst.keep_worse({relative_error(got.at(index), wanted[index]),
                      roundings * cost_of_rounding(got[index].scalar_type())});
  }
  return worst;
}

std::vector<CheckResult> check_values(const Subject& subject) {
  const c10::StreamGuard stream(side_stream(subject.device));
  // A library's host may have set any of these otherwise.
  const WithoutTf32 without_tf32;
  const c10::InferenceMode with_autograd(false);
  const c10::impl::ExcludeDispatchKeyGuard without_autocast(c10::autocast_dispatch_keyset);
  std::vector<CheckResult> results;
  for (const auto list : {kernel_checks, convnext_checks, convolution_checks, model_checks}) {
    for (const Check& check : list(subject)) {
      if (check.path && std::ranges::any_of(results, &CheckResult::is_fatal)) break;
      if (!check.path || !subject.failed.has(*check.path))
        results.push_back(run_check(check, subject.failed));
    }
    if (std::ranges::any_of(results, &CheckResult::is_fatal)) break;
  }
  return results;
}

}  // namespace frcnn
