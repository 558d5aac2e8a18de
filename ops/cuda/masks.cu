// A block for each ROI.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;

__global__ void mask_target_kernel(const __grid_constant__ MaskTargetJob job) {
  const auto row = static_cast<int>(blockIdx.x);
  const MaskTargetJob::Source source = job.source(row);
  const int cells = job.side * job.side;
  if (thread_index() == 0) job.weights[row] = source.weight;
  for (int cell = thread_index(); cell < cells; cell += kThreads)
    job.targets[int64_t{row} * cells + cell] = job.target(source, cell);
}

// A warp takes a cell's logit, a thread its loss, and then a thread one channel's gradients.
template <typename T>
__global__ void mask_output_kernel(const __grid_constant__ MaskJob job) {
  __shared__ float of_cell[kMaxMaskSide * kMaxMaskSide];  // the logits, and later their gradients
  const auto row = static_cast<int>(blockIdx.x);
  const int channels = job.channels;
  const int64_t first = int64_t{row} * job.cells() * channels;
  const T* hidden = static_cast<const T*>(job.hidden) + first;
  const float* classifier = static_cast<const float*>(job.classifiers) + int64_t{row} * (channels + 1);
  for (int cell = warp_index(); cell < job.cells(); cell += kThreads / kWarp) {
    float sum = 0;
    for (int i = lane_index(); i < channels; i += kWarp)
      sum += classifier[i] * widen(hidden[cell * channels + i]);
    sum = warp_sum(sum);
    if (lane_index() == 0) of_cell[cell] = sum + classifier[channels];
  }
  __syncthreads();

  double loss = 0, of_bias = 0;
  for (int cell = thread_index(); cell < job.cells(); cell += kThreads) {
    const MaskJob::CellLoss<float> own = job.finish(row, cell, of_cell[cell]);
    of_cell[cell] = own.gradient;
    loss += own.loss;
    of_bias += own.gradient;
  }
  if (job.losses == nullptr) return;
  loss = block_sum(loss);  // Its barrier also completes `of_cell`.
  of_bias = block_sum(of_bias);
  if (thread_index() == 0) static_cast<float*>(job.losses)[row] = static_cast<float>(loss);
  if (job.of_hidden == nullptr) return;

  T* of_hidden = static_cast<T*>(job.of_hidden) + first;
  float* of_classifier = static_cast<float*>(job.of_classifiers) + int64_t{row} * (channels + 1);
  if (thread_index() == 0) of_classifier[channels] = static_cast<float>(of_bias);
  for (int i = thread_index(); i < channels; i += kThreads) {
    const float weight = classifier[i];
    float sum = 0;
    for (int cell = 0; cell < job.cells(); ++cell) {
      sum += of_cell[cell] * widen(hidden[cell * channels + i]);
      of_hidden[cell * channels + i] = narrow<T>(of_cell[cell] * weight);
    }
    of_classifier[i] = sum;
  }
}

}  // namespace

void mask_targets(const MaskTargetJob& job, Queue& queue) {
  launch(mask_target_kernel, {job.images * job.rows}, kThreads, queue, job);
}

void mask_outputs(const MaskJob& job, Queue& queue) {
  with_gpu_type(job.type, [&](auto element) {
    launch(mask_output_kernel<decltype(element)>, {job.rows}, kThreads, queue, job);
  });
}

}  // namespace frcnn::gpu
