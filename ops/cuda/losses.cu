// A warp for each row, and then one block that adds up the rows' losses in a fixed order.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kRowsPerBlock = kThreads / kWarp;
constexpr int kTotalThreads = 1024;

template <typename T>
__device__ __forceinline__ float log_sum_exp(const T* logits, int count, SoftmaxClasses softmax) {
  float largest = -HUGE_VALF;
  for (int i = lane_index(); i < count; i += kWarp) {
    if (softmax.has(i)) largest = larger(largest, widen(logits[i]));
  }
  largest = warp_reduce(largest, [](float a, float b) { return larger(a, b); });
  float sum = 0;
  for (int i = lane_index(); i < count; i += kWarp) {
    if (softmax.has(i)) sum += ::expf(widen(logits[i]) - largest);
  }
  return largest + ::logf(warp_sum(sum));
}

// `of_row` is [2, rows].
template <typename T>
__global__ void row_loss_kernel(const __grid_constant__ LossJob job, float* of_row) {
  const int row = static_cast<int>(blockIdx.x) * kRowsPerBlock + warp_index();
  if (row >= job.rows) return;
  const T* own = static_cast<const T*>(job.values) + int64_t{row} * job.width;
  const RowLoss<float> loss =
      job.loss_of(row, own, job.has_softmax() ? log_sum_exp(own, job.classes, job.softmax_of(row)) : 0.0F);
  if (lane_index() < 2)
    of_row[lane_index() * job.rows + row] = lane_index() == 0 ? loss.of_class : loss.of_box;
  if (job.gradients == nullptr) return;
  T* gradients = static_cast<T*>(job.gradients) + int64_t{row} * job.width;
  for (int i = lane_index(); i < job.width; i += kWarp)
    gradients[i] = narrow<T>(job.gradient(loss, i, widen(own[i])));
}

__global__ void __launch_bounds__(kTotalThreads) total_loss_kernel(const LossJob job, const float* of_row) {
  double sum = 0;
  for (int row = thread_index(); row < job.rows; row += kTotalThreads)
    sum += of_row[blockIdx.x * job.rows + row];
  sum = block_sum(sum);
  if (thread_index() == 0) static_cast<float*>(job.terms)[blockIdx.x] = static_cast<float>(sum);
}

}  // namespace

void losses(const LossJob& job, Queue& queue) {
  auto* of_row = queue.scratch<float>(int64_t{2} * job.rows);
  with_gpu_type(job.type, [&](auto element) {
    launch(row_loss_kernel<decltype(element)>, {divide_up(job.rows, kRowsPerBlock)}, kThreads, queue, job,
           of_row);
  });
  launch(total_loss_kernel, {2}, kTotalThreads, queue, job, of_row);
}

}  // namespace frcnn::gpu
