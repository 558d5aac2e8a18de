#pragma once

#include "ops/kernels.h"

namespace frcnn::cpu {
FRCNN_EACH_KERNEL(FRCNN_DECLARE_KERNEL)
constexpr Kernels kKernels{FRCNN_EACH_KERNEL(FRCNN_KERNEL_NAME)};
}  // namespace frcnn::cpu
