#pragma once

#include <cstdint>

// The description of the flat parameter buffers and of one optimizer step, free of torch.

namespace frcnn {

// Each parameter starts on a multiple of this many elements, and the gap behind it is zero in every buffer.
constexpr int64_t kParameterBlock = 256;

// One parameter within the flat buffers; a row of an int64 [P, kSegmentFields] tensor.
struct ParameterSegment {
  int64_t begin;
  int64_t size;
  int64_t row_size;        // the elements of one output channel
  int64_t first_scale;     // where its channels' folded norm factors start in `scales`; -1 if it has none
  int64_t decays;          // 1 if weight decay applies
  double rate_factor = 1;  // on the learning rate
};
constexpr int64_t kSegmentFields = sizeof(ParameterSegment) / sizeof(int64_t);

enum class OptimizerKind { kSgd, kAdamW, kCautiousAdamW };

// SGD and AdamW as torch.optim defines them, and clipping as torch.nn.utils.clip_grad_norm_ does.
// Cautious AdamW (Liang et al., 2024) moves only the weights whose momentum agrees in sign with their
// gradient.
struct UpdateRule {
  OptimizerKind kind = OptimizerKind::kSgd;
  double momentum = 0.9;  // AdamW's beta 1
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double clip_norm = 0;  // 0 turns clipping off.
  bool scale_loss =
      false;  // Halves the loss scale on a skipped step, and doubles it after a streak of good ones.
};

constexpr int kLossScaleGrowthSteps = 2000;

// The elements of the float64 tensor that carries the optimizer's scalars on the device.
enum UpdateScalar {
  kLearningRate,  // Set by the caller before each step.
  kAverageDecay,  // Set by the caller: average = decay * average + (1 - decay) * weight.
  kLossScale,     // The factor that the gradients carry. It starts at 1, or higher with `scale_loss`.
  kGradientNorm,  // Of the last step, before clipping; not finite if the step was skipped.
  kAppliedSteps,
  kSkippedSteps,
  kSkippedInARow,
  kAppliedInARow,
  kUpdateScalarCount
};

}  // namespace frcnn
