#pragma once

namespace frcnn {

// Process-wide settings for a program that runs models. A library must leave these to its host.
void tune_process();

// `autotune` has cuDNN time its algorithms for each new shape; `deterministic` overrules it.
void configure_cudnn(bool autotune, bool deterministic);

}  // namespace frcnn
