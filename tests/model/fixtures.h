#pragma once

#include <ATen/core/Tensor.h>

#include <cstdlib>
#include <limits>

#include "common/error.h"
#include "detection/device/device.h"
#include "detection/model/device_batch.h"
#include "detection/network/tensors.h"
#include "detection/train/train_step.h"
#include "tests/support/support.h"

namespace frcnn {

constexpr int kTestClasses = 3;
constexpr StepRates kTestRates{.learning_rate = 0.01, .average_decay = 0.5};

// The `tiny` model under SGD, whose steps do not magnify rounding as AdamW's do.
inline Config test_config(std::vector<std::string> overrides = {}) {
  overrides.insert(overrides.begin(), "train.optimizer=sgd");
  Config config = load_config("tiny", overrides);
  resolve_optimizer(config.train);
  return config;
}

inline TensorMap test_weights(const Config& config) {
  return initial_weights(describe_network(config.model, kTestClasses), {}, 0);
}

inline StepInput test_input(const Config& config, ImageSize size = {128, 160}, int boxes = 3,
                            uint64_t seed = 0) {
  const RandomInput input =
      random_input(config, kTestClasses, std::vector(config.train.batch_size, size), boxes, seed);
  return {input.layout, input.buffer};
}

// `kind` for every layer that it can run, ahead of the usual plans.
template <const PlanKind& kKind>
PlanContext preferring(PlanContext plans) {
  static const PlanKind always{kKind.name, kKind.path, kKind.make, kKind.can_run};
  plans.kinds.insert(plans.kinds.begin(), &always);
  return plans;
}

// The largest relative L2 distance of a tensor from its namesake in `want`.
inline double distance(const TensorMap& got, const TensorMap& want) {
  double worst = 0;
  for (const auto& [name, tensor] : want) {
    const at::Tensor wanted = as_tensor(tensor);
    const auto error =
        as_tensor(got.at(name)).sub(wanted).norm().div(wanted.norm().add(1e-20)).item<double>();
    worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(worst, error);
  }
  return worst;
}

}  // namespace frcnn
