#pragma once

#include "ops/jobs/convnext.h"
#include "ops/jobs/epilogue.h"
#include "ops/jobs/group_norm.h"
#include "ops/jobs/images.h"
#include "ops/jobs/losses.h"
#include "ops/jobs/maps.h"
#include "ops/jobs/masks.h"
#include "ops/jobs/max_pooling.h"
#include "ops/jobs/pooling.h"
#include "ops/jobs/rotated.h"
#include "ops/jobs/sampling.h"
#include "ops/jobs/selection.h"
#include "ops/jobs/update.h"

// The border between the wrappers and the kernels. A job holds the pointers and sizes of one call, and the
// arithmetic on them that the CPU and the GPU share.

namespace frcnn {

// Where a job runs.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void* stream() const = 0;  // a cudaStream_t; null on the CPU

  // Uninitialised memory of the device, which lasts for the work queued during this call.
  template <typename T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(count * static_cast<int64_t>(sizeof(T))));
  }

 private:
  virtual void* allocate(int64_t bytes) = 0;
};

template <typename Job>
using Kernel = void (*)(const Job&, Queue&);

// The kernels that each kind of device has, with their jobs.
#define FRCNN_EACH_KERNEL(X)           \
  X(pool_forward, PoolJob)             \
  X(pool_backward, PoolJob)            \
  X(suppress, NmsJob)                  \
  X(propose, ProposalJob)              \
  X(detect, DetectionJob)              \
  X(apply_deltas, DetectionJob)        \
  X(rotated_ious, RotatedIouJob)       \
  X(sample, SamplingJob)               \
  X(normalize, NormalizeJob)           \
  X(resize, ResizeJob)                 \
  X(fold, UpdateJob)                   \
  X(update, UpdateJob)                 \
  X(max_pool_forward, MaxPoolJob)      \
  X(max_pool_backward, MaxPoolJob)     \
  X(epilogue, EpilogueJob)             \
  X(sum_gradients, GradientSumJob)     \
  X(losses, LossJob)                   \
  X(mask_targets, MaskTargetJob)       \
  X(mask_outputs, MaskJob)             \
  X(downsample, DownsampleJob)         \
  X(sum_channels, ChannelSumJob)       \
  X(space_to_depth, SpaceToDepthJob)   \
  X(store_gradients, GradientStoreJob) \
  X(group_norm, GroupNormJob)          \
  X(layer_norm, CellJob)               \
  X(gelu, CellJob)                     \
  X(layer_scale, CellJob)

#define FRCNN_KERNEL_FIELD(name, Job) Kernel<Job> name;
#define FRCNN_DECLARE_KERNEL(name, Job) void name(const Job& job, Queue& queue);
#define FRCNN_KERNEL_NAME(name, Job) name,

struct Kernels {
  FRCNN_EACH_KERNEL(FRCNN_KERNEL_FIELD)
};

namespace cpu {
FRCNN_EACH_KERNEL(FRCNN_DECLARE_KERNEL)
inline constexpr Kernels kKernels{FRCNN_EACH_KERNEL(FRCNN_KERNEL_NAME)};
}  // namespace cpu

// Each of these only queues work on the queue's stream. A build without CUDA has none.
namespace gpu {
FRCNN_EACH_KERNEL(FRCNN_DECLARE_KERNEL)
inline constexpr Kernels kKernels{FRCNN_EACH_KERNEL(FRCNN_KERNEL_NAME)};
}  // namespace gpu

}  // namespace frcnn
