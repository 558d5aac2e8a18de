// A thread for each pair of boxes.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 128;

__global__ void rotated_iou_kernel(const __grid_constant__ RotatedIouJob job) {
  const int64_t pair = int64_t{blockIdx.x} * kThreads + thread_index();
  if (pair < job.pairs()) job.write(pair / job.columns, static_cast<int>(pair % job.columns));
}

}  // namespace

void rotated_ious(const RotatedIouJob& job, Queue& queue) {
  launch(rotated_iou_kernel, {divide_up(job.pairs(), kThreads)}, kThreads, queue, job);
}

}  // namespace frcnn::gpu
