#pragma once

#include "common/parallel.h"
#include "detection/config/config.h"

namespace frcnn {

// Process-wide settings for a program that runs models. A library must leave these to its host.
void tune_process(int cores = usable_cores());

// Before the first tensor. It speeds inference up, but raises the peak memory of training by a fifth.
void prefer_huge_pages();

// `autotune` has cuDNN time its algorithms for each new shape; `deterministic` overrules it.
void configure_cudnn(bool autotune, bool deterministic);

// As `config` says, for a run of this many steps on each canvas.
void configure_cudnn(const Config& config, int64_t steps_per_canvas);

// Turns autotuning off for its lifetime: in evaluation nearly every image has a shape of its own.
class NoAutotuning {
 public:
  NoAutotuning();
  NoAutotuning(const NoAutotuning&) = delete;
  NoAutotuning& operator=(const NoAutotuning&) = delete;
  ~NoAutotuning();

 private:
  bool was_on_;
};

}  // namespace frcnn
