#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "detection/io/model_file.h"
#include "detection/model/plans/plan.h"

// The check of values: what a device computes, against float64 on the CPU.

namespace frcnn {

struct Subject {
  c10::Device device = c10::kCPU;
  // `step_values`. Without it, whole models only infer.
  Tensors (*step)(const Model&, const PlanContext&) = nullptr;
  // Runs all that is under test. It lets a test put other kernels in the CPU's place.
  std::function<void(const std::function<void()>&)> run = [](const auto& work) { work(); };
  bool may_capture = true;  // A host that waits for the GPU on other threads forbids it.
  FailedPaths failed;
};

// A relative distance in L2 norm.
struct Deviation {
  double error = 0;
  double tolerance = 1;

  bool is_within() const { return error <= tolerance; }
  void keep_worse(const Deviation& other);
};

struct Check {
  std::string name;
  std::optional<FastPath> path;  // that it vouches for; nothing if there is no other way
  std::function<Deviation()> measure;
};

struct CheckResult {
  std::string name;
  std::optional<FastPath> path;
  Deviation deviation;
  std::string problem;           // empty if it passed
  bool lacks_reference = false;  // The problem lies with the CPU, and says nothing of the device.

  bool has_failed() const { return !problem.empty() && !lacks_reference; }
  bool is_fatal() const { return has_failed() && !path; }
};

// Gives up each fast path that fails. After a kernel has failed, whole steps are left out: they would blame
// the wrong part.
std::vector<CheckResult> check_values(const Subject& subject);

// What the lists of checks share.

// Runs the CPU's side of a check. If that throws, the result lacks its reference.
void on_the_cpu(const std::function<void()>& work);

// LibTorch's plain convolutions on the CPU, with half precision summed in float32, and no fused kernel.
PlanContext reference_plans(at::ScalarType type);

// Those that the device computes in.
std::vector<at::ScalarType> checked_types(c10::Device device);

// Infinite if the shapes differ or `got` holds NaN.
double relative_error(const at::Tensor& got, const at::Tensor& wanted);

// Seeded inputs, which leave LibTorch's own generator alone.
class Noise {
 public:
  Noise();
  at::Tensor normal(at::IntArrayRef shape, at::ScalarType type = at::kFloat, double spread = 1);
  at::Tensor uniform(at::IntArrayRef shape, double low, double high);  // float32

 private:
  at::Generator generator_;
};

// Runs `op` on the subject, and it or its `reference` on the CPU with the first `features` inputs in float64.
// Each result may be off by `roundings` times what one rounding to its type costs.
using TensorOp = std::function<Tensors(const Tensors&)>;
Deviation compare_op(const Subject& subject, const Tensors& inputs, size_t features, const TensorOp& op,
                     double roundings = 1, const TensorOp& reference = nullptr);

std::vector<Check> kernel_checks(const Subject& subject);
std::vector<Check> convnext_checks(const Subject& subject);
std::vector<Check> convolution_checks(const Subject& subject);
std::vector<Check> model_checks(const Subject& subject);

}  // namespace frcnn
