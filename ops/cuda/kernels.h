#pragma once

#include "ops/kernels.h"

// Each kernel only queues work on the queue's stream.
namespace frcnn::gpu {
FRCNN_EACH_KERNEL(FRCNN_DECLARE_KERNEL)
constexpr Kernels kKernels{FRCNN_EACH_KERNEL(FRCNN_KERNEL_NAME)};
}  // namespace frcnn::gpu
