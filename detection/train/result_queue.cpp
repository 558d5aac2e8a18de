#include "detection/train/result_queue.h"

#include <ATen/ops/empty.h>

#include "detection/device/device.h"

namespace frcnn {

std::vector<StepResult> ResultQueue::push(int done, const at::Tensor& result) {
  const bool is_remote = !device_.is_cpu();
  const at::Tensor values =
      at::empty(result.sizes(), at::TensorOptions(at::kDouble).pinned_memory(is_remote));
  values.copy_(result, /*non_blocking=*/true);
  pending_.push_back({done, values, c10::Event(device_.type())});
  if (is_remote) pending_.back().arrived.record(current_stream(device_));
  return pop_until(lag());
}

std::vector<StepResult> ResultQueue::pop_until(size_t remaining) {
  std::vector<StepResult> results;
  for (; pending_.size() > remaining; pending_.pop_front()) {
    const Pending& oldest = pending_.front();
    if (oldest.arrived.was_marked_for_recording()) oldest.arrived.synchronize();
    const double* values = oldest.values.const_data_ptr<double>();
    results.push_back({.done = oldest.done,
                       .losses = std::vector(values + kFirstLossTerm, values + oldest.values.numel()),
                       .learning_rate = values[kLearningRate],
                       .gradient_norm = values[kGradientNorm],
                       .skipped_steps = static_cast<int>(values[kSkippedSteps]),
                       .skipped_in_a_row = static_cast<int>(values[kSkippedInARow]),
                       .asks_to_stop = values[kRanksAskingToStop] > 0});
  }
  return results;
}

}  // namespace frcnn
