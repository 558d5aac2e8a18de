// Whole training steps and inference, in the device's usual precision. After the plain way of each variant,
// each check adds one fast path to those that have passed, so that a failure names its cause.

#include "detection/device/device.h"
#include "detection/doctor/small_model.h"

namespace frcnn {
namespace {

// Errors of rounding differ from one library to another by about their own size.
constexpr double kTimesTheCpusError = 4;

// For a few numbers, whose errors may happen to cancel on the CPU.
double least_tolerance(at::ScalarType type) { return type == at::kFloat ? 2e-3 : 2e-2; }

class VariantTrial {
 public:
  VariantTrial(const Subject& subject, ModelVariant variant)
      : subject_(subject),
        variant_(std::move(variant)),
        type_(compute_type(Precision::kAuto, subject.device)) {}

  // With all fast paths off but the first `paths`.
  Deviation measure(size_t paths) {
    if (tolerances_.empty()) on_the_cpu([&] { find_reference(); });
    const Model model = model_with(paths, type_);
    Tensors got;
    subject_.run([&] {
      if (subject_.step != nullptr)
        got = subject_.step(model, plan_context(model.config, {subject_.device, type_}, subject_.failed));
      got.push_back(detection_scores({model, DeviceContext(subject_.device.str(), subject_.failed)}));
    });
    Deviation worst;
    for (size_t index = 0; index < exact_.size(); ++index)
      worst.keep_worse({relative_error(got.at(index), exact_[index]), tolerances_[index]});
    return worst;
  }

 private:
  Model model_with(size_t paths, at::ScalarType type) const {
    std::vector<std::string> overrides = variant_.overrides;
    overrides.emplace_back(type == at::kHalf       ? "test.precision=fp16"
                           : type == at::kBFloat16 ? "test.precision=bf16"
                                                   : "test.precision=fp32");
    for (size_t index = paths; index < kFastPaths.size(); ++index)
      overrides.push_back(key_of(kFastPaths.at(index)) + "=false");
    Model model = small_model(overrides);
    model.config.test.cuda_graphs = model.config.train.cuda_graphs;
    return model;
  }

  Tensors plain_values(at::ScalarType type) const {
    const Model model = model_with(0, type);
    Tensors values = subject_.step != nullptr ? subject_.step(model, reference_plans(type)) : Tensors();
    values.push_back(detection_scores(model, reference_plans(type)));
    return values;
  }

  void find_reference() {
    exact_ = plain_values(at::kDouble);
    const Tensors rounded = type_ == at::kFloat ? exact_ : plain_values(type_);
    for (size_t index = 0; index < exact_.size(); ++index) {
      tolerances_.push_back(std::max(least_tolerance(type_),
                                     kTimesTheCpusError * relative_error(rounded[index], exact_[index])));
    }
  }

  const Subject& subject_;
  ModelVariant variant_;
  at::ScalarType type_;
  Tensors exact_;
  std::vector<double> tolerances_;
};

}  // namespace

std::vector<Check> model_checks(const Subject& subject) {
  std::vector<std::shared_ptr<VariantTrial>> trials;
  std::vector<Check> checks;
  for (const ModelVariant& variant : checked_variants()) {
    const auto trial = trials.emplace_back(std::make_shared<VariantTrial>(subject, variant));
    checks.push_back({"whole model: " + variant.name, std::nullopt, [trial] { return trial->measure(0); }});
  }
  for (size_t index = 0; subject.device.is_cuda() && index < kFastPaths.size(); ++index) {
    const FastPath path = kFastPaths.at(index);
    if (path == FastPath::kGraphs && !subject.may_capture) continue;
    checks.push_back({"... and " + name_of(path), path, [trials, index] {
                        Deviation worst;
                        for (const auto& trial : trials) worst.keep_worse(trial->measure(index + 1));
                        return worst;
                      }});
  }
  return checks;
}

}  // namespace frcnn
