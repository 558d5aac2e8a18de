#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <deque>
#include <vector>

#include "ops/update_rule.h"

namespace frcnn {

// In a step's result, the UpdateScalar values are followed by the number of ranks that ask to stop, and then
// by the loss's terms.
constexpr int kRanksAskingToStop = kUpdateScalarCount;
constexpr int kFirstLossTerm = kUpdateScalarCount + 1;

struct StepResult {
  int done = 0;  // steps finished, with this one
  std::vector<double> losses;
  double learning_rate = 0;
  double gradient_norm = 0;
  int skipped_steps = 0;
  int skipped_in_a_row = 0;
  bool asks_to_stop = false;  // some rank did
};

// Brings TrainStep's results to the host. From a GPU they come two steps late, through pinned memory, so that
// reading them never leaves the GPU without work.
class ResultQueue {
 public:
  explicit ResultQueue(c10::Device device) : device_(device) {}

  int lag() const { return device_.is_cpu() ? 0 : 2; }  // in steps

  // Each returns the results that are now due, oldest first.
  std::vector<StepResult> push(int done, const at::Tensor& result);
  std::vector<StepResult> drain() { return pop_until(0); }

 private:
  struct Pending {
    int done;
    at::Tensor values;
    c10::Event arrived;
  };

  std::vector<StepResult> pop_until(size_t remaining);

  c10::Device device_;
  std::deque<Pending> pending_;
};

}  // namespace frcnn
