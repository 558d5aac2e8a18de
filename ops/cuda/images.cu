// A block for each row of a canvas. Neighbouring threads write neighbouring elements.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 192;
static_assert(kThreads % 3 == 0, "A thread stays with one channel.");

template <typename T>
__global__ void normalize_kernel(const __grid_constant__ NormalizeJob job) {
  const ImageSize canvas = job.output.size;
  const auto row = static_cast<int>(blockIdx.x);
  const ImageSize size = job.image_sizes[row / canvas.height];
  const int filled = row % canvas.height < size.height ? 3 * bounded(size.width, canvas.width) : 0;
  const int64_t first = int64_t{row} * canvas.width * 3;
  const int channel = thread_index() % 3;
  for (int i = thread_index(); i < canvas.width * 3; i += kThreads) {
    const float value = i < filled ? job.output.normalize<float>(job.pixels[first + i], channel) : 0.0F;
    static_cast<T*>(job.output.data)[first + i] = narrow<T>(value);
  }
}

template <typename T>
__global__ void resize_kernel(const __grid_constant__ ResizeJob job) {
  using Tap = ResizeTap<float>;
  const auto y = static_cast<int>(blockIdx.x);
  const Tap row = Tap::at(y, job.source.height, job.resized.height);
  const int filled = y < job.resized.height ? job.resized.width : 0;
  const int channel = thread_index() % 3;
  T* out = static_cast<T*>(job.output.data) + int64_t{y} * job.output.size.width * 3 + channel;
  for (int x = thread_index() / 3; x < job.output.size.width; x += kThreads / 3) {
    out[x * 3] = narrow<T>(x < filled ? job.value(row, Tap::at(x, job.source.width, filled), channel) : 0.0F);
  }
}

}  // namespace

void normalize(const NormalizeJob& job, Queue& queue) {
  with_gpu_type(job.output.type, [&](auto element) {
    launch(normalize_kernel<decltype(element)>, {job.images * job.output.size.height}, kThreads, queue, job);
  });
}

void resize(const ResizeJob& job, Queue& queue) {
  with_gpu_type(job.output.type, [&](auto element) {
    launch(resize_kernel<decltype(element)>, {job.output.size.height}, kThreads, queue, job);
  });
}

}  // namespace frcnn::gpu
