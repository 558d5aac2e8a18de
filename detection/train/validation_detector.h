#pragma once

#include "detection/device/scoped_settings.h"
#include "detection/infer/detector.h"
#include "detection/infer/folded_model.h"
#include "detection/train/train_step.h"

namespace frcnn {

// The detector of a run in progress, for use within `TrainStep::lend_memory`. The CPU has the memory to fold
// the weights exactly as `eval` will. A GPU has that of a pass.
class ValidationDetector {
 public:
  ValidationDetector(const Model& model, const TrainStep& step, const DeviceContext& context, int ranks) {
    const bool on_cpu = context.device().is_cpu();
    if (!on_cpu) no_autotuning_.emplace(/*autotune=*/false, /*deterministic=*/false);
    detector_ = std::make_unique<Detector>(
        std::make_unique<FoldedModel>(model, inference_plans(model.config, context),
                                      on_cpu ? NetworkWeights() : step.inference_layers()),
        on_cpu ? 1 : model.config.train.batch_size / ranks / step.passes());
  }

  const Detector& get() const { return *detector_; }

 private:
  std::optional<CudnnSettings> no_autotuning_;  // Nearly every image has a shape of its own.
  std::unique_ptr<Detector> detector_;
};

}  // namespace frcnn
