#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "ops/kernels.h"

namespace frcnn::gpu {

FRCNN_HOST_DEVICE int divide_up(int64_t count, int size) {
  return static_cast<int>((count + size - 1) / size);
}

struct Grid {
  int x;
  int y = 1;
  int z = 1;
};

// Queues `kernel`, unless the grid is empty.
template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, int threads, const Queue& queue,
            const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.x, grid.y, grid.z);
  config.blockDim = dim3(threads);
  config.stream = static_cast<cudaStream_t>(queue.stream());
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (status != cudaSuccess) {
    cudaGetLastError();  // LibTorch would take it for that of its next launch.
    throw std::runtime_error(std::string("a CUDA kernel did not start: ") + cudaGetErrorString(status));
  }
}

}  // namespace frcnn::gpu
